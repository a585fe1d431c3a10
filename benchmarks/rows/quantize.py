"""`quantize` and `assert_quantized`. The peer does not look for values that are not finite."""

import hipval as hv

from .dequantize import per_element
from .inputs import matrix, size_in_bytes, torch
from .row import Work, row


def in_pytorch(x, element, blocks, scale):
    rows, columns = x.shape
    padded = torch.nn.functional.pad(x.float(), (0, -columns % blocks[1], 0, -rows % blocks[0]))
    largest = padded.unflatten(1, (-1, blocks[1])).unflatten(0, (-1, blocks[0])).abs().amax((1, 3))
    most = 448.0 if element == "e4m3" else 6.0
    if scale == "e8m0":
        scales = ((largest.view(torch.int32) >> 23) - (8 if element == "e4m3" else 2)).to(torch.uint8)
        divisors = (scales.int() << 23).view(torch.float32)
    else:
        scales = (largest / most).to(torch.float8_e4m3fn if scale == "e4m3" else torch.float32)
        divisors = scales.float()
    values = (x.float() / per_element(divisors, blocks, x.shape)).clamp(-most, most)
    return values.to(torch.float8_e4m3fn) if element == "e4m3" else packed_fp4(values), scales


def packed_fp4(values):
    size = values.abs()
    codes = torch.where(
        size < 2, (2 * size).round(), torch.where(size < 4, size.round() + 2, (size / 2).round() + 4)
    )
    codes = codes.to(torch.uint8) | values.signbit().to(torch.uint8) << 3
    return codes[:, ::2] | codes[:, 1::2] << 4


def mostly_the_same(ours, theirs):
    """The peer divides in float32, which moves a few elements that are close to a tie."""
    mine, other = ours[0][:256].to_packed(), theirs[0][:256].contiguous().view(torch.uint8).cpu().numpy()
    assert (mine == other).mean() > 0.99


@row("quantize MXFP8", "e4m3", "e8m0", (1, 32))
@row("quantize MXFP4", "e2m1", "e8m0", (1, 32))
@row("quantize NVFP4", "e2m1", "e4m3", (1, 16))
@row("quantize fp8, 128 x 128 blocks", "e4m3", "f32", (128, 128))
@row("quantize fp8, by rows", "e4m3", "f32", (1, 4096))
@row("quantize MXFP8, odd rows", "e4m3", "e8m0", (1, 32), columns=4099)
def quantize(inputs, count, element, scale, blocks, columns=4096):
    x = inputs.random(matrix(count, columns), "bf16")
    blocks = tuple(map(min, blocks, x.shape))

    def theirs(x):
        return in_pytorch(x, element, blocks, scale)

    return Work(
        [x],
        lambda x: hv.quantize(x, element, blocks, scale_dtype=scale, packed=True),
        {"PyTorch": theirs, "compiled": theirs},
        size_in_bytes(x) + x.element_count // (1 if element == "e4m3" else 2),
        mostly_the_same,
    )


@row("assert_quantized MXFP8", ordinary=2**22)
def assert_quantized(inputs, count):
    x = inputs.random(matrix(count), "bf16")
    elements, scales = hv.quantize(x, "e4m3", 32)
    return Work(
        [elements, x],
        lambda elements, x: hv.assert_quantized(elements, scales, hv.track(x), 32, scale_rule="floor"),
    )
