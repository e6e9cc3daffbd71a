#include "tools/check/oracle/suite.h"

#include <algorithm>
#include <map>
#include <sstream>
#include <utility>

#include "support/error.h"
#include "support/file.h"
#include "support/hash.h"

namespace rewarp::oracle {
namespace {

using Words = std::vector<std::string>;

constexpr std::string_view kRecordingTarget = ".version 8.7 .target sm_90", kMeans = "means:", kMap = "map=";

Words splitAt(const std::string& text, char separator) {
  Words words;
  std::istringstream stream(text);
  for (std::string word; std::getline(stream, word, separator);) {
    if (!word.empty()) words.push_back(word);
  }
  return words;
}

/// Where `$name` stands in `text`, and is not the start of a longer name.
size_t findVariable(const std::string& text, const std::string& name) {
  for (size_t at = 0; (at = text.find('$' + name, at)) != std::string::npos; ++at) {
    const char next = text[at + 1 + name.size()];
    if (next < 'A' || next > 'Z') return at;
  }
  return std::string::npos;
}

std::string substitute(std::string text, const std::string& name, const std::string& value) {
  for (size_t at; (at = findVariable(text, name)) != std::string::npos;) text.replace(at, name.size() + 1, value);
  return text;
}

/// Of a value in a `for`, where a comma would end it.
std::string meaningOf(std::string value) {
  std::ranges::replace(value, '|', ',');
  return value == "-" ? "" : value;
}

/// Variables that take their values together.
struct Loop {
  Words names;
  std::vector<Words> rows;
};

class SuiteReader {
 public:
  SuiteReader(const std::string& path, const std::string& only)
      : path_(path), file_(path.substr(path.find_last_of("/\\") + 1)), only_(only) {}

  std::vector<Batch> run() {
    std::istringstream stream(readFile(path_));
    std::string statement;
    size_t number = 0;
    for (std::string line; std::getline(stream, line);) {
      ++number;
      if (line.ends_with('\r')) line.pop_back();
      const size_t indent = line.find_first_not_of(' ');
      if (indent == std::string::npos || line[indent] == '#') continue;
      if (indent > 0) {
        statement += " \n" + line.substr(indent);
        continue;
      }
      readStatement(statement);
      statement = line;
      line_ = number;
    }
    readStatement(statement);
    return std::move(batches_);
  }

 private:
  [[noreturn]] void reject(const std::string& cause) const {
    fail(Status::InvalidValue, "{}:{}: {}", path_, line_, cause);
  }

  double readNumber(const std::string& text) const {
    std::istringstream stream(text);
    double value = 0;
    if (!(stream >> value) || !stream.eof()) reject(format("'{}' is not a number", text));
    return value;
  }

  void readStatement(const std::string& statement) {
    if (statement.empty()) return;
    const std::string keyword = statement.substr(0, statement.find(' '));
    const std::string rest = statement.substr(std::min(keyword.size() + 1, statement.size()));
    if (keyword == "for" || keyword == "let") return readVariables(keyword == "for", rest);
    if (keyword == "fails") return readKnownFailure(rest);
    if (keyword == "cluster") {
      isOneCluster_ = startsBatch_ = true;
      return;
    }
    if (keyword == "target" || keyword == "module" || keyword == "batch") {
      if (keyword == "batch") batchSize_ = static_cast<size_t>(readNumber(rest));
      if (keyword != "batch") (keyword == "target" ? target_ : module_) = rest;
      startsBatch_ = true;
      return;
    }
    expand(statement, format("{}:{}", file_, line_));
    failures_.clear();
  }

  void readKnownFailure(const std::string& text) {
    const Words words = splitAt(text.substr(0, text.find(" : ")), ' ');
    if (words.size() != 2 || text.find(" : ") == std::string::npos) reject("expected fails DEVICE TEXT : REASON");
    failures_.emplace_back(words[0] == "*" ? "" : words[0], words[1] == "*" ? "" : words[1]);
  }

  void readVariables(bool several, std::string text) {
    const size_t equals = text.find(" =");
    if (equals == std::string::npos) reject("expected NAME = VALUE");
    Loop loop{splitAt(text.substr(0, equals), ',')};
    text.erase(0, equals + 2);
    if (!several) return void(macros_[loop.names.at(0)] = withMacros(text.substr(std::min<size_t>(1, text.size()))));
    std::ranges::replace(text, '\n', ' ');
    for (const std::string& row : splitAt(withMacros(text), ' ')) {
      if (loop.rows.emplace_back(splitAt(row, ',')).size() != loop.names.size()) {
        reject(format("'{}' does not have one value for each name", row));
      }
    }
    loops_.insert(loops_.begin(), std::move(loop));
  }

  std::string withMacros(std::string text) const {
    for (const auto& [name, value] : macros_) text = substitute(std::move(text), name, value);
    return text;
  }

  /// Once for every combination of the variables that it mentions. The latest definition of a name counts.
  void expand(std::string text, const std::string& name) {
    text = withMacros(std::move(text));
    const auto mentioned = [&](const std::string& each) { return findVariable(text, each) != std::string::npos; };
    const auto loop =
        std::ranges::find_if(loops_, [&](const Loop& l) { return std::ranges::any_of(l.names, mentioned); });
    if (loop == loops_.end()) return addCase(text, name);
    for (const Words& row : loop->rows) {
      std::string one = text;
      for (size_t i = 0; i < row.size(); ++i) one = substitute(one, loop->names[i], meaningOf(row[i]));
      expand(one, name + ' ' + row[0]);
    }
  }

  void addCase(const std::string& text, const std::string& name) {
    const size_t arrow = text.find(" <-"), colon = text.find(" : ");
    if (colon == std::string::npos || arrow > colon) reject("expected OUTPUTS <- INPUTS : CODE");
    Case one{.name = name, .code = text.substr(colon + 3)};
    for (const auto& [device, part] : failures_) {
      if (one.code.find(part) != std::string::npos) one.failsOn.push_back(device);
    }
    if (name.find(only_) == std::string::npos && one.code.find(only_) == std::string::npos) return;
    for (const std::string& word : splitAt(text.substr(0, arrow), ' ')) declare(word, one.outputs, one.code);
    std::string tensorText;
    for (const std::string& word : splitAt(text.substr(arrow + 3, colon - arrow - 3), ' ')) {
      if (word.starts_with(kMap)) {
        one.tensor = parseTensor(tensorText = word.substr(kMap.size()));
        if (!one.tensor) reject(format("'{}' does not describe a tensor", word));
      } else {
        word.find(':') != std::string::npos ? declare(word, one.inputs, one.code) : readBound(word, one.tolerance);
      }
    }
    const std::string header = format("{}\n.address_size 64\n{}\n", target_, module_);
    std::string identity = header + one.code + tensorText + (isOneCluster_ ? " cluster" : "");
    if (const size_t at = one.code.find(kMeans); at != std::string::npos) {
      one.meaning = one.code.substr(at + kMeans.size());
      one.code.resize(at);
    }
    for (const Register& output : one.outputs) identity += format(" {}:{}", output.name, output.type.bytes());
    for (size_t i = 0; i < one.inputs.size(); ++i) {
      Register& input = one.inputs[i];
      fill(input, i, one.inputs.size() == 1);
      identity.append(input.name)
          .append(reinterpret_cast<const char*>(input.values.data()), kThreads * sizeof(uint64_t));
    }
    one.key = hashOf(identity).substr(0, 16);
    if (std::exchange(startsBatch_, false) || batches_.back().cases.size() >= batchSize_) {
      batches_.push_back({.header = header, .isOneCluster = isOneCluster_});
    }
    batches_.back().cases.push_back(std::move(one));
  }

  /// name:type, then [least..most] for an input, then *count for several.
  void declare(const std::string& word, std::vector<Register>& registers, std::string& code) const {
    const size_t colon = word.find(':'), star = word.find('*');
    const std::string name = word.substr(0, colon), source = word.substr(colon + 1, star - colon - 1);
    const std::optional<ValueType> type = parseValueType(source.substr(0, source.find('[')));
    if (colon == std::string::npos || !type) reject(format("'{}' is not NAME:TYPE", word));
    if (star == std::string::npos) return registers.push_back({name, *type, source});
    std::string list;
    for (int i = 0; i < readNumber(word.substr(star + 1)); ++i) {
      registers.push_back({format("{}{}", name, i), *type, source});
      list += (i == 0 ? "" : ", ") + registers.back().name;
    }
    code = substitute(code, name, '{' + list + '}');
  }

  void readBound(const std::string& word, Tolerance& tolerance) const {
    if (word == "underflow") return void(tolerance.underflow = true);
    const std::string name = word.substr(0, word.find('='));
    if (name != "ulp" && name != "abs" && name != "rel")
      reject(format("'{}' is not NAME:TYPE, ulp=, abs=, rel= or underflow", word));
    (name == "ulp"   ? tolerance.ulps
     : name == "abs" ? tolerance.absolute
                     : tolerance.relative) = readNumber(word.substr(4));
  }

  void fill(Register& input, size_t position, bool onlyInput) {
    std::optional<Range> range;
    if (const size_t open = input.source.find('['); open != std::string::npos) {
      const size_t dots = input.source.find("..");
      if (dots == std::string::npos || !input.source.ends_with(']')) reject("expected [LEAST..MOST]");
      const std::string least = input.source.substr(open + 1, dots - open - 1);
      const std::string most = input.source.substr(dots + 2, input.source.size() - dots - 3);
      range = Range{readNumber(least), readNumber(most), least.find('.') == std::string::npos};
    }
    input.source += format("@{}{}", position, onlyInput ? "!" : "");
    const auto [entry, fresh] = generated_.try_emplace(input.source);
    if (fresh) entry->second = generateInputs(input.type, range, position, onlyInput);
    input.values = entry->second;
  }

  std::string path_, file_, only_;
  size_t line_ = 0, batchSize_ = 96;
  bool startsBatch_ = true, isOneCluster_ = false;
  std::string target_{kRecordingTarget}, module_;
  std::vector<Loop> loops_;
  std::map<std::string, std::string> macros_;
  std::map<std::string, std::vector<uint64_t>> generated_;
  std::vector<std::pair<std::string, std::string>> failures_;  ///< A device, and a part of the code.
  std::vector<Batch> batches_;
};

}  // namespace

Batch withMeanings(Batch batch) {
  for (Case& one : batch.cases) {
    if (one.meaning.empty()) continue;
    one.code = one.meaning;
    one.tensor.reset();
    batch.header.replace(0, batch.header.find('\n'), kRecordingTarget);
  }
  return batch;
}

std::vector<Batch> readSuite(const std::string& path, const std::string& only) { return SuiteReader(path, only).run(); }

}  // namespace rewarp::oracle
