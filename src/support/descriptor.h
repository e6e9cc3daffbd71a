#pragma once

#include <string>
#include <string_view>

namespace rewarp {

/// Owns a POSIX file descriptor, or a Windows handle, which has 32 significant bits. For use inside `support` only.
class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  ~Descriptor() { close(); }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;

  /// Creates the file, for this user alone, if it is missing. Each write goes to its end in one piece.
  static Descriptor forAppending(const std::string& path);

  explicit operator bool() const { return number_ >= 0; }
  int number() const { return number_; }

  /// These return false and leave errno set on failure.
  bool close();
  bool readAll(std::string& content) const;
  bool writeAll(std::string_view content) const;

 private:
  int number_;
};

/// The text for the current errno, or for Windows' last error.
std::string lastSystemError();

}  // namespace rewarp
