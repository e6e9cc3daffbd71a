#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "support/descriptor.h"

// The entries of a folder, one system call at a time. None of these follows a link in the last part of its path, and
// each throws OperatingSystem, naming the path. Windows has no modes: an entry takes its permissions from its folder.
namespace rewarp {

/// A junction of Windows is a Link. Pipes, sockets and devices are Other.
enum class EntryKind : uint8_t { Absent, File, Folder, Link, Other };

struct EntryFacts {
  EntryKind kind = EntryKind::Absent;
  int mode = 0;  ///< The nine permission bits.
};

EntryFacts entryAt(const std::string& path);
std::string linkTargetOf(const std::string& path);

/// These three fail if the path exists. The umask applies.
Descriptor createFile(const std::string& path, int mode);
void createFolder(const std::string& path, int mode);
void createLink(const std::string& path, const std::string& target);

/// Returns once the file's content would survive a power cut.
void flushFile(const Descriptor& file, const std::string& path);

/// Replaces what is at `to`, in one step.
void moveEntry(const std::string& from, const std::string& to);

/// A folder must be empty.
void removeEntry(const std::string& path);

void setMode(const std::string& path, int mode);

/// `mode` without the bits that the umask forbids. For programs with one thread.
int allowedMode(int mode);

/// Lets the same people use the file `to` as may use `from`.
void copyAccess(const std::string& from, const std::string& to);

/// Opens a file, pipe or device that exists, as a shell's `>` does. This one follows links.
Descriptor openForOutput(const std::string& path);

}  // namespace rewarp
