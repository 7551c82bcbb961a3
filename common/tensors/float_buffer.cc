#include "common/tensors/float_buffer.h"

#include <sys/mman.h>

#include <cerrno>

#include "common/base/error.h"

namespace gradwire {

FloatBuffer::FloatBuffer(size_t size) {
  constexpr size_t kHugePageBytes = size_t{2} << 20;
  if (size == 0) return;
  const size_t bytes = size * sizeof(float);
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) {
    throw JobError("cannot allocate {} MB ({}); lower --batch_size or free some memory",
                   bytes >> 20, ErrnoText(errno));
  }
  // Only a hint: where the kernel has no huge pages, ordinary ones serve.
  if (bytes >= kHugePageBytes) madvise(memory, bytes, MADV_HUGEPAGE);
  floats_ = {static_cast<float*>(memory), Unmap{bytes}};
}

void FloatBuffer::Unmap::operator()(float* floats) const { munmap(floats, bytes); }

}  // namespace gradwire
