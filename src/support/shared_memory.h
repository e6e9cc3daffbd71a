#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

// Memory that can appear at several addresses and in several processes. Addresses and sizes are whole pages.
// Failures throw OutOfMemory or OperatingSystem.
namespace rewarp {

class Descriptor;

enum class Access : uint8_t { None, Read, ReadWrite };

/// Addresses with nothing behind them, at `hint` if that is free.
void* reserveAddresses(size_t bytes, size_t alignment, void* hint);
void releaseAddresses(void* start, size_t bytes);
/// Replaces whatever is mapped there with private zeros.
void clearAddresses(void* start, size_t bytes, Access access);
void protectAddresses(void* start, size_t bytes, Access access);
/// Makes shared memory that is mapped at `source` appear at `start` too. It needs no open file.
void aliasAddresses(void* start, size_t bytes, void* source);

/// A file that lives in memory, and takes none until it is written.
class SharedFile {
 public:
  /// Lets another process of the same user open the file, for as long as this one has it open.
  struct Reference {
    uint32_t process = 0;
    int32_t descriptor = -1;
    uint64_t identity = 0;
  };

  explicit SharedFile(uint64_t bytes);
  /// Both throw InvalidValue if there is no such file. The second leaves the descriptor open.
  explicit SharedFile(const Reference& reference);
  static SharedFile fromDescriptor(int descriptor);
  SharedFile(SharedFile&&) noexcept;
  ~SharedFile();

  uint64_t bytes() const;
  Reference reference() const;
  /// The caller closes it.
  int newDescriptor() const;

  /// Mapped for reading and writing until the pointer is dropped.
  std::shared_ptr<void> map(uint64_t offset, size_t bytes) const;
  /// Copies the pages into the file and maps it in their place. Nobody may write to them meanwhile.
  void absorb(void* start, size_t bytes, uint64_t offset) const;
  void discard(uint64_t offset, size_t bytes) const;

 private:
  explicit SharedFile(std::unique_ptr<Descriptor> descriptor);

  std::unique_ptr<Descriptor> descriptor_;
};

}  // namespace rewarp
