#pragma once

#include <cstddef>
#include <cstdint>

namespace rewarp {

inline constexpr size_t kPageBytes = 4096;

/// Zeroed memory that costs nothing until it is touched, between two ranges in which every access faults.
class Pages {
 public:
  Pages() = default;
  /// Throws OutOfMemory. Where address space is limited, the guards shrink to a page.
  explicit Pages(size_t bytes, size_t guardBytes = kPageBytes);
  ~Pages();
  Pages(Pages&& other) noexcept { *this = static_cast<Pages&&>(other); }
  Pages& operator=(Pages&& other) noexcept;

  std::byte* data() const { return data_; }
  size_t size() const { return size_; }
  /// Gives back the memory of whole pages, whose content is then unspecified.
  void discard(size_t offset, size_t bytes) const;
  /// Makes them read-only and executable.
  void makeExecutable();

 private:
  std::byte* data_ = nullptr;
  size_t size_ = 0, guardBytes_ = 0;
};

uint64_t physicalMemoryBytes();

/// Whether addresses that we only reserve could leave the host short of them, as under `ulimit -v`.
bool addressSpaceIsLimited();

}  // namespace rewarp
