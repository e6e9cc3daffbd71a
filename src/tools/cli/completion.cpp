#include <cstdio>

#include "support/format.h"
#include "tools/cli/commands.h"

namespace rewarp::cli {
namespace {

std::string joined(const std::vector<std::string>& words) {
  std::string text;
  for (const std::string& word : words) text += (text.empty() ? "" : " ") + word;
  return text;
}

std::string valuesOf(const Option& option) {
  return joined(option.choices.empty() ? option.suggestions : option.choices);
}

// Where no word is offered, bash falls back on file names.
std::string bashScript(const std::vector<Command>& commands) {
  std::string names, cases;
  for (const Command& command : commands) {
    if (command.summary.empty()) continue;
    names += command.name + " ";
    std::string options = "--help", operands;
    for (const Option& option : command.options) {
      if (option.positional()) operands += valuesOf(option);
      if (!option.positional()) options += " " + option.name;
      if (!option.value.empty())
        cases += format("    {}:{}:*) offered='{}' ;;\n", command.name, option.name, valuesOf(option));
    }
    cases += format("    {0}:*:-*) offered='{1}' ;;\n    {0}:*) offered='{2}' ;;\n", command.name, options, operands);
  }
  return format(R"script(_rewarp() {{
  local offered= word=${{COMP_WORDS[COMP_CWORD]}}
  COMPREPLY=()
  [[ " ${{COMP_WORDS[*]:0:COMP_CWORD}} " == *" -- "* ]] && return
  case "${{COMP_WORDS[1]}}:${{COMP_WORDS[COMP_CWORD-1]}}:$word" in
{}  esac
  ((COMP_CWORD == 1)) && offered='{}--help --version'
  COMPREPLY=($(compgen -W "$offered" -- "$word"))
}}
complete -o default -F _rewarp rewarp
)script",
                cases, names);
}

std::string fishScript(const std::vector<Command>& commands) {
  std::string script;
  for (const Command& command : commands) {
    if (command.summary.empty()) continue;
    script += format("complete -c rewarp -n __fish_use_subcommand -f -a {} -d \"{}\"\n", command.name, command.summary);
    for (const Option& option : command.options) {
      const std::string values = valuesOf(option);
      if (option.positional() && values.empty()) continue;
      script += format("complete -c rewarp -n '__fish_seen_subcommand_from {}'{}{}{}\n", command.name,
                       option.positional() ? "" : " -l " + option.name.substr(2), option.value.empty() ? "" : " -r",
                       values.empty() ? "" : " -f -a '" + values + "'");
    }
  }
  return script;
}

}  // namespace

Command completionCommand(const std::vector<Command>& commands) {
  return {.name = "completion",
          .summary = "Print a script that completes Rewarp's commands in a shell",
          .examples = {"source <(rewarp completion bash)", "rewarp completion fish | source"},
          .options = {{.name = "SHELL", .help = "The shell", .required = true, .choices = {"bash", "zsh", "fish"}}},
          .run = [&commands](const Arguments& arguments) {
            const std::string shell = *arguments.value("SHELL");
            if (shell == "zsh") std::puts("autoload -U +X bashcompinit && bashcompinit");
            std::fputs((shell == "fish" ? fishScript(commands) : bashScript(commands)).c_str(), stdout);
            return kExitGood;
          }};
}

}  // namespace rewarp::cli
