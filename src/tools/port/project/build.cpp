#include "tools/port/project/build.h"

#include <algorithm>
#include <filesystem>
#include <thread>
#include <utility>

#include "support/environment.h"
#include "support/error.h"
#include "support/file.h"
#include "support/process.h"
#include "tools/port/project/build_folder.h"
#include "tools/port/project/output.h"

namespace rewarp::port {
namespace {

namespace fs = std::filesystem;
using Words = std::vector<std::string>;

/// Looks like an installation of ROCm to the project's build files.
constexpr const char* kStandInPath = "hip-build/rocm";

fs::path findHip() {
  const fs::path checkout = fs::path(ownBinaryPath()).parent_path() / "../..";
  for (const fs::path& root :
       {fs::path(environment("HIP_PATH").value_or("")), fs::path(environment("ROCM_PATH").value_or("")),
        checkout / ".deps/hip", fs::path("/opt/rocm"), fs::path("/usr")}) {
    if (!root.empty() && fs::exists(root / "include/hip/hip_runtime.h")) return fs::canonical(root);
  }
  fail(Status::CompilerNotFound,
       "HIP's headers were not found; install ROCm 6 or later and set ROCM_PATH to its folder, or to the one that "
       "scripts/install-hip.sh in Rewarp's sources makes");
}

std::string findCompiler(const fs::path& root) {
  for (const char* place : {"llvm/bin/clang++", "lib/llvm/bin/clang++"}) {
    if (fs::exists(root / place)) return (root / place).string();
  }
  for (const char* name : {"clang++-22", "clang++-21", "clang++-20", "clang++-19", "clang++"}) {
    if (const std::optional<std::string> found = findProgram(name)) return *found;
  }
  fail(Status::CompilerNotFound, "no clang++ was found in {} or on PATH", root.string());
}

std::string shellWord(const std::string& word) { return "'" + replaceAll(word, "'", R"('\'')") + "'"; }

std::string shellWords(Words words) {
  std::transform(words.begin(), words.end(), words.begin(), shellWord);
  return join(words, " ");
}

/// For a variable that recipes use without quotes.
std::string makeWord(const std::string& path) {
  std::string word;
  for (const char c : path) {
    if (!isAmong({&c, 1}, "/ . - + , : @ = %") && (c == '$' || !isWordCharacter(c))) word += '\\';
    word += c == '$' ? "$$" : std::string(1, c);
  }
  return word;
}

bool definesMain(const File& file) {
  const Source source(file.path, file.after);
  return std::any_of(source.scopes.begin(), source.scopes.end(),
                     [](const Scope& scope) { return scope.name == "main"; });
}

class Builder {
 public:
  Builder(const Project& project, const std::string& folder, const std::string& gpu)
      : project_(project),
        folder_(fs::absolute(folder)),
        gpu_(gpu),
        root_(findHip()),
        compiler_(findCompiler(root_)),
        build_(project, folder, gpu),
        standIn_(folder_ / kStandInPath) {
    // HIP 6's headers need the wave's size, which newer compilers no longer define.
    flags_ = {"--rocm-path=" + root_.string(),
              "-Wno-macro-redefined",
              "-Wno-unused-result",
              "-Wno-unused-value",
              "-Wno-c++11-narrowing",
              "-Wno-deprecated-declarations",
              format("-D__AMDGCN_WAVEFRONT_SIZE={}", gpu.starts_with("gfx9") ? 64 : 32)};
    linking_ = {"-L" + (root_ / "lib").string(), "-Wl,-rpath," + (root_ / "lib").string(), "-lamdhip64"};
  }

  BuildResult run() {
    const auto has = [&](File::Kind kind, std::string_view names) {
      return !project_.isSingleFile && std::any_of(project_.files.begin(), project_.files.end(), [&](const File& file) {
        return file.kind == kind && isAmong(file.path, names);
      });
    };
    if (has(File::CMake, "CMakeLists.txt")) {
      buildWithCMake();
    } else if (has(File::Makefile, "Makefile makefile GNUmakefile")) {
      buildWithMake();
    } else {
      buildPrograms();
    }
    return result_;
  }

 private:
  void execute(Words command) {
    if (!result_.succeeded) return;
    const std::optional<std::string> program = findProgram(command[0]);
    if (!program) fail(Status::CompilerNotFound, "{} is not on PATH", command[0]);
    command[0] = *program;
    const ProcessResult process = runProcess(command);
    result_.succeeded = process.status == 0;
    result_.log +=
        result_.succeeded ? process.errors : format("{}\n{}{}", join(command, " "), process.output, process.errors);
  }

  void built(const fs::path& what) {
    result_.log += result_.succeeded
                       ? format("built {} for {}\n", what.lexically_proximate(fs::current_path()).string(), gpu_)
                       : "the build failed\n";
  }
  static std::string jobs() { return format("-j{}", std::max(1U, std::thread::hardware_concurrency())); }

  void write(const std::string& path, const std::string& text, int mode = 0666) const {
    putInStandIn(path, {.data = text, .mode = mode});
  }

  void putInStandIn(const std::string& path, const Content& content) const {
    const UserFolder folder(folder_.string());
    const std::string place = format("{}/{}", kStandInPath, path);
    folder.put(place, content, folder.fingerprintOf(place));
  }

  void publish(const Words& paths) {
    if (!result_.succeeded) return;
    const std::string kept = build_.publish(paths);
    result_.delivered &= kept.empty();
    result_.log += kept;
  }

  void buildPrograms() {
    Words programs, shared;
    for (const File& file : project_.files) {
      const bool isUnit =
          project_.isSingleFile ? &file == project_.files.data() : isAmong(extensionOf(file.path), ".cu .cpp .cc .cxx");
      if (isUnit && file.kind == File::Code) (definesMain(file) ? programs : shared).push_back(file.path);
    }
    const bool linking = !programs.empty();
    if (!linking) programs = std::exchange(shared, {});
    if (programs.empty()) fail(Status::InvalidValue, "{} has no source file to build", project_.folder);
    for (const std::string& source : programs) {
      fs::path name = fs::path(source).replace_extension(linking ? "" : ".o");
      if (name == source) name += ".out";
      const fs::path target = build_.path() / name;
      ensureFolder(target.parent_path().string());
      Words command = {compiler_,
                       "-x",
                       "hip",
                       "-std=c++17",
                       "-O2",
                       "--offload-arch=" + gpu_,
                       "-I" + folder_.string(),
                       (folder_ / source).string(),
                       "-o",
                       target.string()};
      for (const std::string& other : shared) command.push_back((folder_ / other).string());
      command.insert(command.end(), flags_.begin(), flags_.end());
      if (!shared.empty()) command.insert(command.end(), {"-fgpu-rdc", "--hip-link"});
      for (const std::string& library : project_.libraries) command.push_back(linking ? "-l" + library : "-c");
      linking ? void(command.insert(command.end(), linking_.begin(), linking_.end())) : command.push_back("-c");
      execute(command);
      built(target);
      publish({name.generic_string()});
    }
  }

  /// Gives a HIP without CMake packages, such as conda-forge's, the ones that a project asks for.
  void writePackages() const {
    const auto library = [&](std::string_view target, std::string_view name) {
      return format(
          "if(NOT TARGET {0})\n  add_library({0} INTERFACE IMPORTED)\n  set_target_properties({0} PROPERTIES "
          "INTERFACE_INCLUDE_DIRECTORIES \"{1}/include\"\n"
          "    INTERFACE_COMPILE_DEFINITIONS __HIP_PLATFORM_AMD__ INTERFACE_LINK_LIBRARIES "
          "\"{1}/lib/lib{2}.so\")\nendif()\n",
          target, root_.string(), name);
    };
    write("cmake/lib/cmake/hip/hip-config.cmake",
          library("hip::host", "amdhip64") +
              format("set(hip_INCLUDE_DIRS \"{}/include\")\nset(hip_LIBRARIES hip::host)\n", root_.string()));
    write("cmake/lib/cmake/hiprtc/hiprtc-config.cmake", library("hiprtc::hiprtc", "hiprtc"));
    write("cmake/lib/cmake/hip-lang/hip-lang-config.cmake",
          library("hip-lang::device", "amdhip64") + "set(_CMAKE_HIP_DEVICE_RUNTIME_TARGET hip-lang::device)\n");
  }

  void buildWithCMake() {
    const bool hasPackages =
        fs::exists(root_ / "lib/cmake/hip-lang") && fs::exists(root_ / "lib/cmake/hip/hip-config.cmake");
    if (!hasPackages) writePackages();
    const std::string packages = (hasPackages ? root_ : standIn_ / "cmake").string(), &tree = build_.path();
    // CMake's flags reach neither custom commands nor all of its own trials, so the compiler carries them.
    write("bin/clang++",
          format("#!/bin/sh\nexec {} -Wno-unused-command-line-argument {} {} \"$@\"\n", shellWord(compiler_),
                 shellWords(flags_), shellWord(linking_[0])),
          0755);
    execute({"cmake", "-S", folder_.string(), "-B", tree, "-DCMAKE_BUILD_TYPE=Release",
             "-DCMAKE_HIP_COMPILER=" + (standIn_ / "bin/clang++").string(), "-DCMAKE_HIP_ARCHITECTURES=" + gpu_,
             "-DCMAKE_HIP_COMPILER_ROCM_ROOT=" + packages, "-DCMAKE_PREFIX_PATH=" + packages, "-Wno-dev",
             format("-DCMAKE_EXE_LINKER_FLAGS=\"{}\" \"{}\"", linking_[0], linking_[1])});
    execute({"cmake", "--build", tree, jobs()});
    built(tree);
  }

  /// Makefiles call hipcc, by name or under ROCM_PATH. The stand-in builds for the GPU that was asked for.
  void buildWithMake() {
    write("bin/hipcc",
          format(R"(#!/bin/sh
link=--hip-link
for word; do
  shift
  case $word in
    --genco) link=; set -- "$@" --cuda-device-only -c ;;
    -c | -E | -S | -M | -MM) link=; set -- "$@" "$word" ;;
    *.cu | *.cpp | *.cc | *.hip) set -- "$@" -x hip "$word" -x none ;;
    *) set -- "$@" "$word" ;;
  esac
done
[ -n "$link" ] && set -- "$@" $link {}
exec {} -O2 --offload-arch={} -Wno-unused-command-line-argument {} "$@"
)",
                 shellWords(linking_), shellWord(compiler_), gpu_, shellWords(flags_)),
          0755);
    for (const char* part : {"include", "lib"}) {
      putInStandIn(part, {.kind = Content::Link, .data = (root_ / part).string()});
    }
    build_.copySources();
    execute({"env", format("PATH={}/bin:{}", standIn_.string(), environment("PATH").value_or("")),
             "LD_RUN_PATH=" + (root_ / "lib").string(), "make", "-C", build_.path(), jobs(),
             "ROCM_PATH=" + makeWord(standIn_.string())});
    built(build_.path());
    publish(build_.programs());
  }

  const Project& project_;
  fs::path folder_;
  std::string gpu_;
  fs::path root_;
  std::string compiler_;
  BuildFolder build_;
  fs::path standIn_;
  Words flags_, linking_;
  BuildResult result_;
};

}  // namespace

BuildResult build(const Project& project, const std::string& folder, const std::string& gpu) {
  return Builder(project, folder, gpu).run();
}

}  // namespace rewarp::port
