#pragma once

#include <map>
#include <string>
#include <vector>

#include "cli/command.h"

/// How options become the environment in which a program runs under Rewarp.
namespace rewarp::cli {

using Variables = std::map<std::string, std::string>;

/// The named ones of --device, --cache-dir, --cc, --tier, --log and the like, each of which is also a variable.
std::vector<Option> settingOptions(const std::vector<std::string>& names);
std::vector<Option> allSettingOptions();

/// The variable of each setting that an option or the environment gives. Throws UsageError for a bad value.
Variables settingsFrom(const Arguments& arguments);

/// `settings`, and what makes the loader pick our libraries, on top of what this process's environment holds.
Variables launchVariables(Variables settings);

}  // namespace rewarp::cli
