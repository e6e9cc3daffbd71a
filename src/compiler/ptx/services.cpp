#include "compiler/ptx/services.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstdio>
#include <cstring>

#include "compiler/ptx/devicelib/layout.h"
#include "support/bits.h"
#include "support/format.h"

namespace rewarp::ptx {
namespace {

/// A kernel may have overwritten its record, so this never reads past the end.
class RecordReader {
 public:
  explicit RecordReader(std::string_view bytes) : rest_(bytes) {}

  uint64_t word() {
    uint64_t value = 0;
    std::memcpy(&value, rest_.data(), std::min(rest_.size(), sizeof value));
    skip(sizeof value);
    return value;
  }

  std::string string() {
    std::string text(rest_.substr(0, rest_.find('\0')));
    skip(alignUp(text.size() + 1, 8));
    return text;
  }

 private:
  void skip(size_t bytes) { rest_.remove_prefix(std::min(rest_.size(), bytes)); }

  std::string_view rest_;
};

template <class Value>
std::string printOne(const std::string& conversion, Value value) {
  const int length = std::snprintf(nullptr, 0, conversion.c_str(), value);
  if (length < 0) return conversion;
  std::string text(length, '\0');
  std::snprintf(text.data(), text.size() + 1, conversion.c_str(), value);
  return text;
}

/// Only flags, a width and a precision may reach the C library, since anything else could make it read more arguments.
bool isPlain(std::string_view options) {
  const auto skip = [&](std::string_view set, size_t most) {
    options.remove_prefix(std::min({options.find_first_not_of(set), options.size(), most}));
  };
  skip("-+ #0'", options.size());
  skip("0123456789", 6);
  if (options.starts_with('.')) {
    options.remove_prefix(1);
    skip("0123456789", 6);
  }
  return options.empty();
}

/// `conversion` runs from the '%' to the last letter.
std::string convert(const std::string& conversion, Argument argument, RecordReader& reader) {
  const uint64_t value = reader.word();
  const std::string text = argument != Argument::String ? "" : value ? reader.string() : "(null)";
  const char letter = conversion.back();
  const std::string head = conversion.substr(0, std::min(conversion.find_first_of("hlLzjt"), conversion.size() - 1));
  if (!isPlain(std::string_view(head).substr(1))) return conversion;
  if (letter == 's') return printOne(head + letter, text.c_str());
  if (letter == 'p') return printOne(head + letter, reinterpret_cast<void*>(value));
  if (std::strchr("aefgAEFG", letter)) return printOne(head + letter, std::bit_cast<double>(value));
  if (argument == Argument::Wide) return printOne(head + "ll" + letter, static_cast<long long>(value));
  const size_t halvings = letter == 'c' ? 0 : std::min<size_t>(std::ranges::count(conversion, 'h'), 2);
  return printOne(head + std::string(halvings, 'h') + letter, static_cast<int>(value));
}

void substituteStar(std::string& conversion, int32_t number) {
  conversion.pop_back();
  if (conversion.ends_with('.') && number < 0) {
    conversion.pop_back();
  } else {
    conversion += std::to_string(number);
  }
}

std::string formatRecord(RecordReader reader) {
  std::string output, conversion;
  FormatScanner scanner;
  int count = 0;
  for (const char c : reader.string()) {
    const Argument argument = count < kMaxPrintArguments ? scanner.next(c) : (scanner.next(c), Argument::None);
    count += argument != Argument::None;
    conversion += c;
    if (scanner.inside()) {
      if (argument != Argument::None) substituteStar(conversion, static_cast<int32_t>(reader.word()));
      continue;
    }
    output += argument != Argument::None ? convert(conversion, argument, reader)
              : conversion == "%%"       ? "%"
                                         : conversion;
    conversion.clear();
  }
  return output + conversion;
}

void drainPrints(RecordBuffer& header, std::span<std::byte> records, KernelOutput& output) {
  // One word past the capacity has room for the mark of an overflow.
  while (header.consumed <= records.size() - sizeof(uint64_t)) {
    std::byte* record = &records[header.consumed];
    const uint64_t size = std::atomic_ref(*reinterpret_cast<uint64_t*>(record)).load(std::memory_order_acquire);
    if (size == 0) break;
    if (size % 8 != 0 || size >= records.size() - header.consumed) {
      output.overflowed = true;
      std::memset(record, 0, records.size() - header.consumed);
      header.consumed = kOverflowed;
      return;
    }
    output.printed += formatRecord(RecordReader({reinterpret_cast<const char*>(record) + 8, size - 8}));
    std::memset(record, 0, size);
    header.consumed += size;
  }
}

void drainAsserts(RecordBuffer& header, const StringReader& readString, KernelOutput& output) {
  // A thread may have been stopped between claiming a record and finishing it.
  const uint32_t claimed = std::min(std::atomic_ref(header.assertsClaimed).load(), kAssertRecords);
  for (AssertRecord& record : std::span(header.asserts, claimed)) {
    if (std::atomic_ref(record.finished).exchange(0) == 0) continue;
    const auto read = [&](uint64_t address) { return address == 0 ? std::string() : readString(address); };
    output.assertions +=
        format("{}:{}: {}: block: [{},{},{}], thread: [{},{},{}] Assertion `{}` failed.\n", read(record.file),
               record.line, read(record.function), record.block[0], record.block[1], record.block[2], record.thread[0],
               record.thread[1], record.thread[2], read(record.message));
  }
}

}  // namespace

size_t recordBufferBytes(size_t printBytes) { return sizeof(RecordBuffer) + alignUp(printBytes, 8) + sizeof(uint64_t); }

void initializeRecords(std::span<std::byte> buffer) {
  std::ranges::fill(buffer, std::byte{0});
  reinterpret_cast<RecordBuffer*>(buffer.data())->capacity = buffer.size() - recordBufferBytes(0);
}

KernelOutput drainRecords(std::span<std::byte> buffer, const StringReader& readString) {
  RecordBuffer& header = *reinterpret_cast<RecordBuffer*>(buffer.data());
  KernelOutput output;
  drainPrints(header, buffer.subspan(sizeof header), output);
  drainAsserts(header, readString, output);
  return output;
}

void rewindRecords(std::span<std::byte> buffer) {
  RecordBuffer& header = *reinterpret_cast<RecordBuffer*>(buffer.data());
  const std::atomic_ref reserved(header.reserved);
  if (header.consumed == kOverflowed) {
    reserved = header.consumed = 0;
  } else if (uint64_t expected = header.consumed; expected != 0 && reserved.compare_exchange_strong(expected, 0)) {
    header.consumed = 0;
  }
}

}  // namespace rewarp::ptx
