// The only file that includes CLI11, which is slow to compile.
#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <cstdio>

#include "support/format.h"
#include "tools/cli/command.h"
#include "tools/cli/installation.h"

namespace rewarp::cli {
namespace {

CLI::Option* declare(CLI::App& parser, const Option& option) {
  const std::string names = option.alias.empty() ? option.name : option.alias + "," + option.name;
  if (!option.positional() && option.value.empty()) return parser.add_flag(names)->description(option.help);
  CLI::Option* declared = parser.add_option(names)->description(option.help)->type_name(option.value);
  declared->required(option.required);
  if (option.repeatable) declared->take_all();
  if (option.repeatable && option.positional()) declared->expected(-1);
  if (!option.choices.empty()) declared->check(CLI::IsMember(option.choices));
  return declared;
}

void declare(CLI::App& root, const Command& command) {
  CLI::App* parser = root.add_subcommand(command.name, command.summary);
  if (command.summary.empty()) parser->group("");
  for (const Option& option : command.options) declare(*parser, option);
  if (command.takesProgram) parser->add_option("PROGRAM")->description("The program and its arguments, after --");
  std::string footer = "Examples:";
  for (const std::string& example : command.examples) footer += "\n  " + example;
  parser->footer(footer);
}

// CLI11 would read the program's own arguments as options or lists, so it never sees them.
std::vector<std::string> splitOffProgram(const Command& command, std::vector<std::string>& words) {
  auto word = words.begin() + 1;
  while (word != words.end() && *word != "--" && word->starts_with('-')) {
    const bool takesValue = std::any_of(command.options.begin(), command.options.end(), [&](const Option& option) {
      return !option.value.empty() && (*word == option.name || *word == option.alias);
    });
    word += takesValue && word + 1 != words.end() ? 2 : 1;
  }
  std::vector<std::string> program(word != words.end() && *word == "--" ? word + 1 : word, words.end());
  words.erase(word, words.end());
  return program;
}

/// A command with a positional option named COMMAND may be followed by one, after "--".
std::vector<std::string> splitOffCommand(const Command& command, std::vector<std::string>& words) {
  const auto dashes = std::ranges::find(words, "--");
  if (dashes == words.end() || std::ranges::count(command.options, "COMMAND", &Option::name) == 0) return {};
  std::vector<std::string> program(dashes + 1, words.end());
  words.erase(dashes, words.end());
  return program;
}

int runChosen(const Command& command, const CLI::App& parser, Arguments& arguments) {
  if (command.takesProgram && arguments.program.empty()) throw UsageError("name the program to run, after --");
  for (const Option& option : command.options) {
    const CLI::Option* parsed = parser.get_option(option.name);
    if (parsed->count() > 0) arguments.given[option.name] = parsed->results();
  }
  return command.run(arguments);
}

int complain(const std::string& message, int status) {
  std::fprintf(stderr, "rewarp: %s\n", message.c_str());
  return status;
}

}  // namespace

int dispatch(const std::vector<Command>& commands, std::vector<std::string> words) {
  CLI::App root("Rewarp runs CUDA programs on AMD GPUs or the CPU, and ports CUDA source to HIP.", "rewarp");
  root.set_version_flag("--version", format("rewarp {}", version()));
  root.require_subcommand(1);
  for (const Command& command : commands) declare(root, command);
  root.footer("'rewarp SUBCOMMAND --help' gives options and examples.");

  const std::string first = words.empty() ? "" : words.front();
  const auto chosen = std::find_if(commands.begin(), commands.end(), [&](auto& each) { return each.name == first; });
  const bool known = chosen != commands.end();
  const std::string hint = format("; see 'rewarp {}--help'", known ? first + " " : "");
  if (!known && !first.empty() && !first.starts_with('-')) {
    return complain(format("there is no command '{}'{}", first, hint), kExitUsage);
  }
  try {
    Arguments arguments;
    if (known) arguments.program = (chosen->takesProgram ? splitOffProgram : splitOffCommand)(*chosen, words);
    std::reverse(words.begin(), words.end());
    root.parse(words);
    if (!known) throw UsageError("the command must come first");
    return runChosen(*chosen, *root.get_subcommand(first), arguments);
  } catch (const CLI::ParseError& error) {
    return error.get_exit_code() == 0 ? root.exit(error) : complain(error.what() + hint, kExitUsage);
  } catch (const UsageError& error) {
    return complain(error.what() + hint, kExitUsage);
  } catch (const std::exception& error) {
    return complain(error.what(), kExitProblem);
  }
}

}  // namespace rewarp::cli
