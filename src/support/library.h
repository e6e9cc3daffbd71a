#pragma once

#include <string>

namespace rewarp {

/// A shared library, loaded privately and kept for the life of the process.
class Library {
 public:
  /// Throws FileNotFound with the loader's own explanation.
  explicit Library(const std::string& path);

  /// Null if the library lacks the symbol.
  void* find(const char* symbol) const;

  /// Throws NotFound if the library lacks the symbol.
  template <class Function>
  Function* require(const char* symbol) const {
    return reinterpret_cast<Function*>(requireAddress(symbol));
  }

  const std::string& path() const { return path_; }

 private:
  void* requireAddress(const char* symbol) const;

  std::string path_;
  void* handle_;
};

}  // namespace rewarp
