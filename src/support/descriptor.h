#pragma once

#include <string>
#include <string_view>

namespace rewarp {

/// Owns a POSIX file descriptor. For use inside `support` only.
class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  ~Descriptor() { close(); }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;

  explicit operator bool() const { return number_ >= 0; }
  int number() const { return number_; }

  /// These return false and leave errno set on failure.
  bool close();
  bool readAll(std::string& content) const;
  bool writeAll(std::string_view content) const;

 private:
  int number_;
};

/// The text for the current errno.
std::string lastSystemError();

}  // namespace rewarp
