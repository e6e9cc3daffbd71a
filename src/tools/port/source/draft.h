#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace rewarp::port {

enum class Verdict : uint8_t { Changed, Hint, Left };

struct Finding {
  Verdict verdict = Verdict::Changed;
  std::string_view rule;  ///< A literal, which reports show.
  std::string message;
  uint32_t offset = 0;
  uint32_t line = 1, column = 1;
};

struct Edit {
  uint32_t begin = 0, end = 0;
  std::string text;
};

/// Changes to a text, which must outlive the draft, and what there is to say about them. Every other byte is kept.
/// A "\n" in new text becomes the line end that the old text uses.
class Draft {
 public:
  explicit Draft(std::string_view text);

  void replace(uint32_t begin, uint32_t end, std::string text);
  /// New text that belongs to what starts at `offset`.
  void insertBefore(uint32_t offset, std::string text);
  /// New text that belongs to what ends at `offset`.
  void insertAfter(uint32_t offset, std::string text);
  /// A part of the text with the changes so far.
  std::string render(uint32_t begin, uint32_t end) const;
  bool changed() const { return !edits_.empty(); }
  std::string result() const;
  /// Those that take effect, in the order of the text.
  std::vector<Edit> edits() const;
  /// For each line of the result, the number of the line that it comes from.
  std::vector<uint32_t> originalLines() const;

  void note(Verdict verdict, uint32_t offset, std::string_view rule, std::string message);
  /// In the order of the text, with lines and columns.
  std::vector<Finding> takeFindings();

 private:
  using Edits = std::multimap<uint64_t, Edit>;

  std::string apply(uint32_t begin, uint32_t end, Edits::const_iterator first, Edits::const_iterator last) const;

  std::string_view text_, lineEnd_;
  Edits edits_;
  std::vector<Finding> findings_;
};

}  // namespace rewarp::port
