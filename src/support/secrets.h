#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace rewarp {

/// A variable or parameter whose name has one of these, in any case, is taken to hold a secret.
inline constexpr std::string_view kSecretWords[] = {"token",      "secret", "password", "passwd",
                                                    "credential", "key",    "auth",     "cookie"};
inline constexpr const char* kSecretLabel = "<secret>";

/// The values of such variables in this process, the longest first.
std::vector<std::string> secretValues();

/// With the label in place of each of those values.
std::string withoutSecrets(std::string text);

}  // namespace rewarp
