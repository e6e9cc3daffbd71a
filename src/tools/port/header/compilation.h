// Compilation at run time. Link with -lhiprtc.
// Needs: base
// Replaces: nvrtcCompileProgram
#include <hip/hiprtc.h>

#include <string>
#include <vector>

// Translates NVRTC's options. The code is always for the current device.
inline hiprtcResult rewarp_nvrtcCompileProgram(hiprtcProgram program, int count, const char* const* options) {
  static const char* const kSpellings[][2] = {{"--gpu-architecture", nullptr},
                                              {"-arch", nullptr},
                                              {"--maxrregcount", nullptr},
                                              {"-maxrregcount", nullptr},
                                              {"-lineinfo", nullptr},
                                              {"--generate-line-info", nullptr},
                                              {"--restrict", nullptr},
                                              {"--fmad=true", nullptr},
                                              {"--fmad=false", "-ffp-contract=off"},
                                              {"--use_fast_math", "-fgpu-approx-transcendentals"},
                                              {"-use_fast_math", "-fgpu-approx-transcendentals"},
                                              {"--include-path=", "-I"},
                                              {"--define-macro=", "-D"},
                                              {"--undefine-macro=", "-U"},
                                              {"--pre-include=", "-include"},
                                              {"--std=", "-std="}};
  std::vector<std::string> words;
  for (int i = 0; i < count; ++i) {
    std::string word = options[i];
    for (const auto& spelling : kSpellings) {
      const std::string prefix = spelling[0];
      if (word.rfind(prefix, 0) == 0) word = spelling[1] ? spelling[1] + word.substr(prefix.size()) : "";
    }
    if (!word.empty()) words.push_back(word);
  }
  std::vector<const char*> pointers;
  for (const std::string& word : words) pointers.push_back(word.c_str());
  return hiprtcCompileProgram(program, int(pointers.size()), pointers.data());
}
