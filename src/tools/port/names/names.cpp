#include "tools/port/names/names.h"

#include <unordered_map>

#include "tools/port/resources.h"
#include "tools/port/text.h"

namespace rewarp::port {
namespace {

using Row = std::vector<std::string_view>;

std::vector<Row> rowsOf(std::string_view file) {
  std::vector<Row> rows;
  for (const std::string_view line : split(resource(file), '\n')) {
    if (!line.starts_with('#')) rows.push_back(split(line, ' '));
  }
  return rows;
}

void readRemark(std::string_view remark, Name& name) {
  const auto numberAt = [&](size_t at) { return std::stoul(std::string(remark.substr(at))); };
  const size_t value = remark.find('=') + 1;
  name.differs |= remark == "differs";
  name.texture |= remark == "texture";
  if (remark.starts_with("cast")) name.casts.push_back({numberAt(4), replaceAll(remark.substr(value), ".", " ")});
  if (remark.starts_with("arguments")) {
    name.fewestArguments = numberAt(value);
    name.mostArguments = numberAt(remark.find('-') + 1);
  }
}

std::unordered_map<std::string_view, Name> readTable() {
  std::unordered_map<std::string_view, Name> table;
  std::string_view library;
  for (const Row& row : rowsOf("table.txt")) {
    if (row.size() == 1) {
      library = row[0].substr(1, row[0].size() - 2);
      continue;
    }
    Name& name = table[row[0]] = {.library = library, .hip = row[1] == "-" ? "" : row[1]};
    for (size_t i = 2; i < row.size(); ++i) readRemark(row[i], name);
  }
  for (const auto& [cudaName, provision] : provisions()) table[cudaName].provision = &provision;
  return table;
}

}  // namespace

const Name* findName(std::string_view name) {
  static const auto table = readTable();
  const auto found = table.find(name);
  return found == table.end() ? nullptr : &found->second;
}

std::optional<Header> findHeader(std::string_view name) {
  static const std::vector<Row> rows = rowsOf("headers.txt");
  for (const Row& row : rows) {
    const size_t star = row[0].find('*');
    if (star == kNowhere ? name != row[0] : !name.starts_with(row[0].substr(0, star))) continue;
    if (row[2] == "-") return Header{row[1], ""};
    return Header{row[1], star == kNowhere ? std::string(row[2]) : replaceAll(row[2], "*", name.substr(star))};
  }
  return std::nullopt;
}

}  // namespace rewarp::port
