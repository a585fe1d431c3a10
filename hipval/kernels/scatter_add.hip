// y[index[i]] += values[i], for elements and for rows. `inspect` runs first, and the adding kernels do
// nothing if it has found a bad index.
#include "atomic_add.h"
#include "block_sums.h"
#include "walk.h"

namespace hipval {

constexpr int scatter_threads = 512;
// The neighbouring items that a thread loads at once.
constexpr int items_per_thread = 8;

template <class Item> struct alignas(16) Neighbours {
    Item at[items_per_thread];
};

template <class Item> struct Strided {
    const Item* first;
    i64 stride;

    HIPVAL_INLINE Item operator[](i64 position) const { return load_once(first + position * stride); }

    HIPVAL_INLINE Neighbours<Item> one_by_one(i64 position, i64 count, Item padding) const {
        const Strided own = {first + position * stride, stride};
        const int left = int(smaller(count - position, i64(items_per_thread)));
        Neighbours<Item> items;
#pragma unroll
        for (int turn = 0; turn < items_per_thread; ++turn)
            items.at[turn] = turn < left ? own[turn] : padding;
        return items;
    }

    HIPVAL_INLINE bool is_in_line() const { return stride == 1 && reinterpret_cast<u64>(first) % 16 == 0; }
    HIPVAL_INLINE Neighbours<Item> whole(i64 position) const {
        return *reinterpret_cast<const Neighbours<Item>*>(first + position);
    }
};

struct Findings {
    u64 bad_index_from_end;  // Of the first one, or 0.
    u64 may_hold_nan;
};

// `y`'s elements lie among the `span` that start `origin` elements before its first.
template <class Float> struct Target {
    u16* lowest;
    i64 origin, span, stride;
    bool may_hold_nan;

    HIPVAL_INLINE void add(i64 index, i64 offset, u16 addend) const {
        atomics::add<Float>(lowest, origin + index * stride + offset, span, addend, may_hold_nan);
    }
};

// Looks for an index outside [0, size), and for a NaN in y's whole words, the first of which is `word_offset`
// bytes from `y`. With a negative `word_count` it assumes one.
template <class Float, class Key> __global__ void __launch_bounds__(scatter_threads)
    inspect(const u8* __restrict__ y, const Key* __restrict__ index, i64 index_stride, i64 count, i64 size,
            i64 word_offset, i64 word_count, Findings* findings) {
    const u32* const words = reinterpret_cast<const u32*>(y + word_offset);
    const Strided<Key> keys = {index, index_stride};
    const i64 first = i64(blockIdx.x) * scatter_threads + threadIdx.x, step = gridDim.x * scatter_threads;
    u64 from_end = 0;
#pragma unroll 16
    for (i64 item = first; item < count; item += step)
        if (u64(i64(keys[item])) >= u64(size) && !from_end) from_end = count - item;
    if (from_end) atomicMax(&findings->bad_index_from_end, from_end);

    bool nan = word_count < 0 && first == 0;
#pragma unroll 16
    for (i64 word = first; word < word_count; word += step)
        nan |= Float::is_nan(words[word]) | Float::is_nan(words[word] >> 16);
    if (nan) atomicMax(&findings->may_hold_nan, 1ull);
}

template <class Float, class Key, class Sums> __global__ void __launch_bounds__(Sums::threads, 1)
    add_elements(u16* y, const Key* __restrict__ index, const u16* __restrict__ values, i64 origin, i64 span,
                 i64 stride, i64 index_stride, i64 values_stride, i64 count, u32 window_size, u32 windows,
                 const Findings* findings) {
    if (findings->bad_index_from_end) return;
    const Target<Float> target = {y - origin, origin, span, stride, findings->may_hold_nan != 0};
    const Strided<Key> keys = {index, index_stride};
    const Strided<u16> codes = {values, values_stride};
    // Where additions reach y, single streaming loads leave it the caches.
    const bool loads_whole = Sums::has_every_slot && keys.is_in_line() && codes.is_in_line();
    extern __shared__ u32 shared[];
    const Sums sums(shared, window_size, windows);
    __syncthreads();

    // A thread keeps summing while the index stays the same, which is all that sorted indices need.
    Key current = -1;
    float sum = 0;
    Backlog backlog;
    const auto hand_over = [&] {
        if (!sums.takes(current)) return;
        if (float* const slot = sums.sum_for(current); Sums::has_every_slot || slot) backlog.add(slot, sum);
        else target.add(current, 0, Float::encode(sum));
    };
    const i64 step = i64(sums.stripes) * Sums::threads * items_per_thread;
    for (i64 first = (i64(sums.stripe) * Sums::threads + threadIdx.x) * items_per_thread; first < count;
         first += step) {
        Neighbours<Key> key;
        Neighbours<u16> code;
        if (loads_whole && first + items_per_thread <= count)
            key = keys.whole(first), code = codes.whole(first);
        else key = keys.one_by_one(first, count, -1), code = codes.one_by_one(first, count, 0);
#pragma unroll
        for (int turn = 0; turn < items_per_thread; ++turn) {
            if (key.at[turn] != current) hand_over(), current = key.at[turn], sum = -0.0f;
            sum += Float::decode(code.at[turn]);
        }
    }
    hand_over();
    backlog.flush();

    __syncthreads();
    sums.for_each([&](u32 key, float total) { target.add(key, 0, Float::encode(total)); });
}

// A work item is one element of a row, or if `Length` is 2 an aligned pair.
template <class Float, class Key, int Length, int Rank, class Index>
__global__ void __launch_bounds__(scatter_threads)
    add_rows(u16* y, const Key* __restrict__ index, const u16* __restrict__ values, i64 origin, i64 span,
             i64 stride, Walk<Rank> walk, const Findings* findings) {
    if (findings->bad_index_from_end) return;
    const Target<Float> target = {y - origin, origin, span, stride, findings->may_hold_nan != 0};
    for (Index item = Index(blockIdx.x) * scatter_threads + threadIdx.x; item < walk.count;
         item += gridDim.x * scatter_threads) {
        const Offsets at = walk.locate(item);
        const i64 row = index[at.side];
        if constexpr (Length == 1) {
            target.add(row, at.target, values[at.source]);
        } else {
            u32* const word = reinterpret_cast<u32*>(y + row * stride + at.target);
            atomics::add_pair<Float>(word, *reinterpret_cast<const u32*>(values + at.source));
        }
    }
}

}  // namespace hipval
