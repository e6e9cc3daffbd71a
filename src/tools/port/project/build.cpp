#include "tools/port/project/build.h"

#include <algorithm>
#include <filesystem>

#include "support/environment.h"
#include "support/error.h"
#include "support/file.h"
#include "support/platform.h"
#include "support/process.h"
#include "support/shell.h"
#include "tools/port/project/builder.h"
#include "tools/port/project/dual.h"
#include "tools/port/project/flags.h"
#include "tools/port/project/toolchain.h"

namespace rewarp::port {
namespace {

namespace fs = std::filesystem;

/// For a variable that recipes use without quotes.
std::string makeWord(const std::string& path) {
  std::string word;
  for (const char c : path) {
    if (!isAmong({&c, 1}, "/ . - + , : @ = %") && (c == '$' || !isWordCharacter(c))) word += '\\';
    word += c == '$' ? "$$" : std::string(1, c);
  }
  return word;
}

std::string pathWith(const std::string& program) {
  return format("PATH={}:{}", folderOf(program), environment("PATH").value_or(""));
}

/// Gives a HIP without CMake packages, such as conda-forge's, the ones that a project asks for. Returns their prefix.
std::string providePackages(const Builder& builder, const Toolchain& hip) {
  if (fs::exists(hip.root + "/lib/cmake/hip-lang") && fs::exists(hip.root + "/lib/cmake/hip/hip-config.cmake"))
    return hip.root;
  const auto write = [&](std::string_view package, std::string_view target, std::string_view name,
                         const std::string& more) {
    const std::string text = format(
        "if(NOT TARGET {0})\n  add_library({0} INTERFACE IMPORTED)\n  set_target_properties({0} PROPERTIES "
        "INTERFACE_INCLUDE_DIRECTORIES \"{1}/include\"\n"
        "    INTERFACE_COMPILE_DEFINITIONS __HIP_PLATFORM_AMD__ INTERFACE_LINK_LIBRARIES "
        "\"{1}/lib/lib{2}.so\")\nendif()\n{3}",
        target, hip.root, name, more);
    return builder.put(format("rocm/cmake/lib/cmake/{0}/{0}-config.cmake", package), {.data = text});
  };
  write("hip", "hip::host", "amdhip64",
        format("set(hip_INCLUDE_DIRS \"{}/include\")\nset(hip_LIBRARIES hip::host)\n", hip.root));
  write("hiprtc", "hiprtc::hiprtc", "hiprtc", "");
  const std::string last = write(
      "hip-lang", "hip-lang::device", "amdhip64",
      "set(_CMAKE_HIP_DEVICE_RUNTIME_TARGET hip-lang::device)\n"
      "set_property(TARGET hip-lang::device PROPERTY INTERFACE_LINK_OPTIONS $<$<LINK_LANGUAGE:HIP>:--hip-link>)\n");
  return last.substr(0, last.rfind("/lib/cmake/"));
}

/// Build files call hipcc, by name or under ROCM_PATH. This one builds for the GPU that was asked for.
std::string provideHipcc(const Builder& builder, const Toolchain& hip, const Words& clang, const std::string& gpu) {
  Words linking = hip.linkFlags(), command = clang;
  std::ranges::transform(linking, linking.begin(), shellWord);
  command.insert(command.end(), {"-O2", "--offload-arch=" + gpu});
  for (const char* part : {"include", "lib"}) {
    if (!kOnWindows)
      builder.put(format("rocm/{}", part), {.kind = Content::Link, .data = format("{}/{}", hip.root, part)});
  }
  return builder.putScript("rocm/bin/hipcc",
                           format(R"(link=--hip-link language=
for word; do
  shift
  case $word in
    --genco) link=; set -- "$@" --cuda-device-only -c ;;
    -c | -E | -S | -M | -MM | --version) link=; set -- "$@" "$word" ;;
    -x*) language=given; set -- "$@" "$word" ;;
    -*) set -- "$@" "$word" ;;
    *.c) [ -n "$language" ] && set -- "$@" "$word" || set -- "$@" -x c "$word" -x none ;;
    *.cu | *.cpp | *.cc | *.cxx | *.hip) set -- "$@" -x hip "$word" -x none ;;
    *) set -- "$@" "$word" ;;
  esac
done
set -- "$@" $HIPCC_COMPILE_FLAGS_APPEND -Wno-unused-command-line-argument
[ -n "$link" ] && set -- "$@" $link $HIPCC_LINK_FLAGS_APPEND {}
)",
                                  join(linking, " ")),
                           command);
}

/// Projects name GPUs that newer toolkits have dropped, or ask for no PTX. This nvcc ignores that.
std::string provideNvcc(const Builder& builder) {
  const std::optional<std::string> nvcc = findProgram("nvcc");
  if (!nvcc) fail(Status::CompilerNotFound, "nvcc is not on PATH, so the original cannot be built");
  return builder.putScript("cuda-tools/nvcc", R"(skip=
for word; do
  shift
  [ -n "$skip" ] && skip= && continue
  case $word in
    -arch | -code | -gencode | --gpu-architecture | --gpu-code | --generate-code) skip=yes ;;
    -arch=* | -code=* | -gencode=* | --gpu-architecture=* | --gpu-code=* | --generate-code=*) ;;
    *) set -- "$@" "$word" ;;
  esac
done
)",
                           {*nvcc, "-arch=sm_86"});
}

void addVerdict(BuildResult& result, std::string_view what) {
  result.log += result.succeeded ? format("built {} {}\n", fs::proximate(result.folder).generic_string(), what)
                                 : format("the build {} failed\n", what);
}

}  // namespace

BuildResult buildPort(const Project& project, const BuildRequest& request, const std::string& gpu) {
  const Toolchain hip;
  Builder builder(project, request, gpu);
  const std::string sources = fs::absolute(request.folder).lexically_normal().generic_string();
  const Words linking = hip.linkFlags();
  Words clang = hip.flags(gpu);
  clang.insert(clang.begin(), {hip.compiler, "-Wno-unused-command-line-argument", linking[0]});
  const std::string hipcc = provideHipcc(builder, hip, clang, gpu), packages = providePackages(builder, hip);
  // CMake's flags reach neither custom commands nor all of its own trials, so the compiler carries them.
  Recipes recipes{.environment = {pathWith(hipcc), format("LD_RUN_PATH={}/lib", hip.root), "PYTORCH_ROCM_ARCH=" + gpu},
                  .cmake = {"-DCMAKE_HIP_COMPILER=" + builder.putScript("rocm/bin/clang++", "", clang),
                            "-DCMAKE_HIP_ARCHITECTURES=" + gpu, "-DCMAKE_HIP_COMPILER_ROCM_ROOT=" + packages,
                            "-DCMAKE_PREFIX_PATH=" + packages,
                            format("-DCMAKE_EXE_LINKER_FLAGS=\"{}\" \"{}\"", linking[0], linking[1])},
                  .make = {"ROCM_PATH=" + makeWord(folderOf(folderOf(hipcc)))},
                  .meson = {"CXX=hipcc"},
                  .compile = clang,
                  .several = {"-fgpu-rdc", "--hip-link"},
                  .libraries = linking};
  recipes.compile.insert(recipes.compile.end(), {"-x", "hip", "-std=c++17", "-O2", "--offload-arch=" + gpu});
  for (const std::string& library : project.libraries)
    recipes.libraries.push_back(format("-l{}", findLibrary(library)->hip));
  if (project.isDual) {
    recipes.cmake.emplace_back("-DUSE_HIP=ON");
    recipes.make.emplace_back("USE_HIP=1");
    recipes.compile.push_back(format("-I{}/{}", sources, kStandInFolder));
  }
  BuildResult result = builder.run(sources, recipes);
  addVerdict(result, "for " + gpu);
  builder.deliver(result);
  return result;
}

BuildResult buildOriginal(const Project& project, const BuildRequest& request) {
  Builder builder(project, request, "cuda");
  const std::string nvcc = provideNvcc(builder);
  std::vector<File> originals = project.files;
  std::erase_if(originals, [](const File& file) { return file.origin.empty(); });
  for (File& file : originals) file.after = file.before;
  const BuildFolder sources(project, request.folder, "cuda-source");
  sources.copy(originals);
  Recipes recipes{.environment = {pathWith(nvcc)},
                  .cmake = {"-DCMAKE_CUDA_COMPILER=" + nvcc, "-DCMAKE_CUDA_ARCHITECTURES=86"},
                  .compile = {nvcc, "-x", "cu", "-std=c++17", "-O2", "--expt-relaxed-constexpr", "--extended-lambda"},
                  .several = {"-rdc=true"}};
  if (project.launchesFromDevice) recipes.compile.emplace_back("-rdc=true");
  for (const std::string& library : project.libraries) {
    // NVTX 3 is only headers.
    if (library != "nvToolsExt") recipes.libraries.push_back("-l" + library);
  }
  BuildResult result = builder.run(sources.path(), recipes);
  addVerdict(result, "with nvcc");
  return result;
}

}  // namespace rewarp::port
