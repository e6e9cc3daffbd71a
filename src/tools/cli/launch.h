#pragma once

#include <map>
#include <string>
#include <vector>

#include "tools/cli/command.h"

/// How options become the environment in which a program runs under Rewarp.
namespace rewarp::cli {

using Variables = std::map<std::string, std::string>;

/// A setting, such as --device, is an option that is also a variable.
Option settingOption(const std::string& name);
std::vector<Option> allSettingOptions();

/// The variable of each setting that an option or the environment gives. Throws UsageError for a bad value.
Variables settingsFrom(const Arguments& arguments);

/// `settings`, and what makes the loader pick our libraries, on top of what this process's environment holds.
Variables launchVariables(Variables settings);

/// `launchVariables` for a user's program, which may also keep compiled kernels of its own. Creates their folder.
Variables programVariables(const Variables& settings);

/// Whether this process itself runs under Rewarp.
bool insideLauncher();

/// Sets them in this process.
void adopt(const Variables& variables);

}  // namespace rewarp::cli
