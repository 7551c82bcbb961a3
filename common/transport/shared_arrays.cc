#include "common/transport/shared_arrays.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <string>
#include <utility>

#include "common/base/arithmetic.h"
#include "common/base/error.h"
#include "common/net/credentials.h"

namespace gradwire {
namespace {

// A file that could shrink would kill whoever then read past its end.
constexpr int kSeals = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL;

size_t PageBytes() { return sysconf(_SC_PAGESIZE); }
size_t WholePages(size_t floats) {
  return DivideRoundingUp(floats * sizeof(float), PageBytes()) * PageBytes();
}
std::string NameOf(const wire::SharedFile& file) {
  return fmt::format("gradwire-{:016x}", file.nonce());
}

std::string PathOf(const wire::SharedFile& file) {
  return fmt::format("/proc/{}/fd/{}", file.pid(), file.descriptor_number());
}

// Checks the file's random name without opening it, since on another host that pid is anyone's.
bool IsOpenInWorker(const wire::SharedFile& file) {
  std::error_code unreadable;
  return std::filesystem::read_symlink(PathOf(file), unreadable) ==
         fmt::format("/memfd:{} (deleted)", NameOf(file));
}

}  // namespace

std::optional<SharedArrays> SharedArrays::Create(size_t size) {
  SharedArrays arrays;
  arrays.offer_.set_nonce(NewRandomId());
  arrays.file_ =
      FileDescriptor(memfd_create(NameOf(arrays.offer_).c_str(), MFD_CLOEXEC | MFD_ALLOW_SEALING));
  arrays.array_bytes_ = WholePages(size);
  const int file = arrays.file_.get();
  if (ftruncate(file, static_cast<off_t>(2 * arrays.array_bytes_)) != 0 ||
      fchmod(file, 0600) != 0 || fcntl(file, F_ADD_SEALS, kSeals) != 0) {
    return std::nullopt;
  }
  arrays.offer_.set_pid(getpid());
  arrays.offer_.set_descriptor_number(file);
  return arrays;
}

void SharedArrays::Share(float* gradient, float* weights, size_t offset, size_t size) const {
  const size_t first = offset * sizeof(float) / PageBytes() * PageBytes();
  for (const auto& [array, start] : {std::pair{gradient, size_t{0}}, {weights, array_bytes_}}) {
    if (mmap(array + first / sizeof(float), WholePages(offset + size) - first,
             PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file_.get(),
             static_cast<off_t>(start + first)) == MAP_FAILED) {
      throw JobError("cannot share memory with a ps ({}); pass --transport tcp", ErrnoText(errno));
    }
  }
}

std::shared_ptr<PeerArrays> PeerArrays::Attach(const wire::SharedFile& offer, size_t size) {
  if (!IsOpenInWorker(offer)) return nullptr;
  FileDescriptor file(open(PathOf(offer).c_str(), O_RDWR | O_CLOEXEC));
  const size_t bytes = WholePages(size);
  struct stat status {};
  if (fcntl(file.get(), F_GET_SEALS) < 0 || (fcntl(file.get(), F_GET_SEALS) & kSeals) != kSeals ||
      fstat(file.get(), &status) != 0 || static_cast<size_t>(status.st_size) != 2 * bytes) {
    return nullptr;
  }
  void* gradient = mmap(nullptr, bytes, PROT_READ, MAP_SHARED, file.get(), 0);
  if (gradient == MAP_FAILED) return nullptr;
  return std::shared_ptr<PeerArrays>(new PeerArrays(offer, std::move(file), gradient, bytes));
}

PeerArrays::PeerArrays(wire::SharedFile offer, FileDescriptor file, void* gradient,
                       size_t array_bytes)
    : offer_(std::move(offer)),
      file_(std::move(file)),
      gradient_(gradient),
      array_bytes_(array_bytes) {}

PeerArrays::~PeerArrays() { munmap(gradient_, array_bytes_); }

bool PeerArrays::WorkerHasThem() const { return IsOpenInWorker(offer_); }

Payload PeerArrays::Gradient(size_t offset, size_t size) {
  return Payload::Share({shared_from_this(), static_cast<const float*>(gradient_) + offset}, size);
}

// Writing through the file spares the shard the page tables for every worker's weights.
bool PeerArrays::WriteWeights(size_t offset, std::span<const float> weights) const {
  const auto at = static_cast<off_t>(array_bytes_ + offset * sizeof(float));
  return pwrite(file_.get(), weights.data(), weights.size_bytes(), at) ==
         static_cast<ssize_t>(weights.size_bytes());
}

}  // namespace gradwire
