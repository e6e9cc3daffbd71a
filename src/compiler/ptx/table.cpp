#include "compiler/ptx/table.h"

#include <algorithm>

#include "compiler/ptx/lower/emitter.h"

namespace rewarp::ptx {
namespace {

constexpr Row kRows[] = {
#define PTX_OP(name, suffixes, operands, nature, handler) {name, suffixes, operands, Nature::nature, handler},
#include "compiler/ptx/instructions.def"
#undef PTX_OP
};

constexpr std::string_view kAnything = "...";
constexpr Row kLetteredForm = {"", kAnything, kAnything, Nature::Missing, lowerLetteredTarget};

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  while (!text.empty()) {
    const size_t length = std::min(text.find(separator), text.size());
    if (length != 0) parts.push_back(text.substr(0, length));
    text.remove_prefix(std::min(length + 1, text.size()));
  }
  return parts;
}

/// A place for one suffix.
struct Slot {
  std::vector<std::string_view> choices;
  bool optional = false, isType = false, filled = false;

  bool allows(std::string_view suffix) const { return std::ranges::count(choices, suffix) != 0; }
};

std::vector<Slot> slotsOf(const Row& row) {
  std::vector<Slot> slots;
  for (const std::string_view word : split(row.suffixes, ' ')) {
    if (word == kAnything) continue;
    const bool optional = word.starts_with('[');
    Slot slot{split(optional ? word.substr(1, word.size() - 2) : word, '|'), optional};
    slot.isType = findType(slot.choices[0]).has_value();
    slots.push_back(std::move(slot));
  }
  return slots;
}

/// Modifiers may come in any order, as ptxas allows, but the nth type must fit the nth slot for a type.
bool fits(const Row& row, const std::vector<std::string_view>& suffixes) {
  std::vector<Slot> slots = slotsOf(row);
  for (const std::string_view suffix : suffixes) {
    const bool isType = findType(suffix).has_value();
    const auto slot = std::ranges::find_if(
        slots, [&](const Slot& each) { return !each.filled && (isType ? each.isType : each.allows(suffix)); });
    if (slot != slots.end() && slot->allows(suffix)) {
      slot->filled = true;
    } else if (!row.suffixes.ends_with(kAnything)) {
      return false;
    }
  }
  return std::ranges::all_of(slots, [](const Slot& slot) { return slot.filled || slot.optional; });
}

DataType operandType(std::string_view word, const std::vector<DataType>& types) {
  if (word == "_") return {};
  if (word == "W") return typeNamed(format("{}{}", types[0].name[0], types[0].bits * 2));
  return word == "T" ? types[0] : word == "U" ? types[1] : typeNamed(word);
}

void describeOperands(Form& form) {
  for (std::string_view word : split(form.row->operands, ' ')) {
    if (word == kAnything) {
      form.mostOperands = SIZE_MAX;
      return;
    }
    const bool optional = word.ends_with('?');
    if (optional) word.remove_suffix(1);
    form.operandTypes.push_back(operandType(word, form.types));
    form.leastOperands += !optional;
    ++form.mostOperands;
  }
}

std::string explainMismatch(std::string_view name, const std::vector<std::string_view>& suffixes,
                            const std::string& spelling) {
  std::vector<Slot> slots;
  bool known = false;
  for (const Row& row : kRows) {
    if (row.name != name) continue;
    known = true;
    for (Slot& slot : slotsOf(row)) slots.push_back(std::move(slot));
  }
  if (!known) return format("unknown instruction '{}'", spelling);
  for (const std::string_view suffix : suffixes) {
    if (std::ranges::none_of(slots, [&](const Slot& slot) { return slot.allows(suffix); })) {
      return format("'{}': {} does not take .{}", spelling, name, suffix);
    }
  }
  return format("'{}': {} has no form with these modifiers and types", spelling, name);
}

}  // namespace

std::span<const Row> instructionTable() { return kRows; }

Form matchForm(std::string_view name, const std::vector<std::string_view>& suffixes, const Position& position,
               bool targetHasLetter) {
  Form form{.spelling = std::string(name)};
  for (const std::string_view suffix : suffixes) {
    form.spelling.append(".").append(suffix);
    if (const std::optional<DataType> type = findType(suffix)) {
      form.types.push_back(*type);
    } else {
      form.modifiers.push_back(suffix);
    }
  }
  form.row = std::ranges::find_if(kRows, [&](const Row& row) { return row.name == name && fits(row, suffixes); });
  if (form.row == std::end(kRows) && targetHasLetter && std::ranges::count(kRows, name, &Row::name) != 0) {
    form.row = &kLetteredForm;
  }
  if (form.row == std::end(kRows)) position.reject(explainMismatch(name, suffixes, form.spelling.substr(0, 200)));
  describeOperands(form);
  return form;
}

}  // namespace rewarp::ptx
