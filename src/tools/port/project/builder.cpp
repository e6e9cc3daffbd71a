#include "tools/port/project/builder.h"

#include <algorithm>
#include <filesystem>
#include <utility>

#include "support/error.h"
#include "support/platform.h"
#include "support/process.h"
#include "support/shell.h"
#include "support/threads.h"
#include "tools/port/project/output.h"

namespace rewarp::port {
namespace {

namespace fs = std::filesystem;

Words operator+(Words first, const Words& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

bool definesMain(const File& file) {
  const Source source(file.path, file.after);
  return std::ranges::any_of(source.scopes, [](const Scope& scope) { return scope.name == "main"; });
}

}  // namespace

Builder::Builder(const Project& project, const BuildRequest& request, const std::string& name)
    : project_(project), request_(request), build_(project, request.folder, name), result_{.folder = build_.path()} {}

std::string Builder::put(const std::string& path, const Content& content) const {
  const UserFolder folder(request_.folder);
  const std::string place = format("{}/{}", kBuildFolderName, path);
  folder.put(place, content, folder.fingerprintOf(place));
  return fs::absolute(folder.pathOf(place)).lexically_normal().generic_string();
}

std::string Builder::putScript(const std::string& path, std::string_view preparation, const Words& command) const {
  Words words;
  std::ranges::transform(command, std::back_inserter(words), shellWord);
  return put(path, {.data = format("#!/bin/sh\n{}exec {} \"$@\"\n", preparation, join(words, " ")), .mode = 0755});
}

bool Builder::has(File::Kind kind, std::string_view paths) const {
  return !project_.isSingleFile && std::ranges::any_of(project_.files, [&](const File& file) {
    return file.kind == kind && isAmong(file.path, paths);
  });
}

void Builder::execute(const Words& command) {
  if (!result_.succeeded) return;
  if (!findProgram(command[0])) fail(Status::CompilerNotFound, "{} is not on PATH", command[0]);
  // Windows has no env, and can only build what needs no build system.
  Words words = kOnWindows ? command : Words{"env", "-C", build_.path()} + environment_ + command;
  words[0] = findProgram(words[0]).value_or(words[0]);
  const ProcessResult process = runProcess(words);
  result_.succeeded = process.status == 0;
  result_.log +=
      result_.succeeded ? process.errors : format("{}\n{}{}", join(command, " "), process.output, process.errors);
}

BuildResult Builder::run(const std::string& sources, const Recipes& recipes) {
  environment_ = request_.environment + recipes.environment;
  const std::string jobs = format("-j{}", usableCores()), &tree = build_.path();
  if (has(File::CMake, "CMakeLists.txt")) {
    hasOwnTree_ = true;
    execute(Words{"cmake", "-S", sources, "-B", tree, "-DCMAKE_BUILD_TYPE=Release", "-Wno-dev"} + recipes.cmake +
            request_.arguments);
    execute({"cmake", "--build", tree, jobs});
  } else if (has(File::Meson, "meson.build")) {
    hasOwnTree_ = true;
    environment_ = environment_ + recipes.meson;
    const Words again = fs::exists(tree + "/build.ninja") ? Words{"--reconfigure"} : Words{};
    execute(Words{"meson", "setup", "--buildtype=release", tree, sources} + again + request_.arguments);
    execute({"meson", "compile", jobs});
  } else if (has(File::Makefile, "Makefile makefile GNUmakefile")) {
    build_.copy(sources);
    execute(Words{"make", jobs} + recipes.make + request_.arguments);
  } else if (has(File::SetupPy, "setup.py")) {
    build_.copy(sources);
    execute(Words{"python3", "setup.py", "build_ext", "--inplace"} + request_.arguments);
  } else {
    if (request_.bringsData && !project_.isSingleFile) build_.copy(sources);
    buildPrograms(sources, recipes);
    return result_;
  }
  result_.programs = build_.programs();
  return result_;
}

void Builder::buildPrograms(const std::string& sources, const Recipes& recipes) {
  Words mains, shared;
  for (const File& file : project_.files) {
    const bool isUnit =
        project_.isSingleFile ? &file == project_.files.data() : isTranslationUnit(file.path) && !isCFile(file.path);
    if (isUnit && file.kind == File::Code) (definesMain(file) ? mains : shared).push_back(file.path);
  }
  const bool links = !mains.empty();
  if (!links) mains = std::exchange(shared, {});
  if (mains.empty()) fail(Status::InvalidValue, "{} has no source file to build", project_.folder);
  for (std::string& path : shared) path = format("{}/{}", sources, path);
  for (const std::string& source : mains) {
    std::string name = fs::path(source).replace_extension(links ? "" : ".o").generic_string();
    if (name == source) name += ".out";
    const std::string target = format("{}/{}", build_.path(), name);
    ensureFolder(fs::path(target).parent_path().string());
    execute(recipes.compile + Words{"-I" + sources, format("{}/{}", sources, source), "-o", target} + shared +
            (shared.empty() ? Words{} : recipes.several) + (links ? recipes.libraries : Words{"-c"}) +
            request_.arguments);
    if (result_.succeeded) result_.programs.push_back(name);
  }
}

void Builder::deliver(BuildResult& result) const {
  if (!result.succeeded || hasOwnTree_) return;
  const std::string kept = build_.publish(result.programs);
  result.delivered = kept.empty();
  result.log += kept;
}

}  // namespace rewarp::port
