"""Machine code with no knowledge of graphs: an IR builder, a loader, a thread pool, heavy kernels.

f = Builder([F32.pointer, F32.pointer, I64])
source, result, size = f.arguments
with f.parallel(size) as i:
    f.store(f.load(source + i) * 2.0, result + i)
double = load(f.finish())
double(threads, x.ctypes.data, y.ctypes.data, x.size)
"""
