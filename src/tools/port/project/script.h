#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tools/port/project/flags.h"

/// Python, Meson and JSON write flags in the same way: as strings in lists.
namespace rewarp::port {

/// The strings and the brackets of such a text, which must outlive it.
class Script {
 public:
  struct Literal {
    uint32_t begin = 0, end = 0;  ///< With its quotes.
    std::string_view value;       ///< As it is written.
    uint32_t opener = 0;          ///< The bracket around it. Its own start if there is none.
  };

  explicit Script(std::string_view text);

  /// Where the expression that starts at `offset` ends: at a comma, a closing bracket or a line end outside its
  /// brackets.
  uint32_t endOfItem(uint32_t offset) const;
  /// Past the partner of an opening bracket, or past any other character.
  uint32_t endOfBrackets(uint32_t opener) const;
  /// The first place from `offset` on that is neither blank nor in a comment.
  uint32_t skipBlanks(uint32_t offset) const;
  /// Where `word` stands outside strings and comments.
  std::vector<uint32_t> placesOf(std::string_view word) const;
  /// The brackets around a literal with all that they hold, from the start of their line.
  std::string_view surroundingsOf(const Literal& literal) const;

  /// Converts the strings that are nvcc's flags. An item may be dropped or become several in a list, and with
  /// `callsAreLists` among a call's arguments too.
  void portFlags(FlagContext context, bool callsAreLists, Draft& draft) const;

  const std::string_view text;
  std::vector<Literal> literals;

 private:
  uint32_t portFlag(const Literal& flag, const Literal* next, const FlagContext& context, bool isInList,
                    Draft& draft) const;

  std::string code_;  ///< The text, with spaces for comments and quotes for all of each string.
};

}  // namespace rewarp::port
