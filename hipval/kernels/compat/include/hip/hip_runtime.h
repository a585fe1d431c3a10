// The prelude has already supplied the kernel language. hiprtc cannot compile the real header.
