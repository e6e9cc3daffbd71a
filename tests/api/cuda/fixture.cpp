#include "fixture.h"

#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <fstream>
#include <map>
#include <thread>

namespace {

/// Lines of "TEST: EXPRESSION = VALUE".
void readAnswers(std::map<std::string, long long>& answers, const char* path) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    const size_t split = line.rfind(" = ");
    if (line.starts_with('#') || split == std::string::npos) continue;
    answers[line.substr(0, split)] = std::stoll(line.substr(split + 3));
  }
}

std::map<std::string, int> occurrences;

}  // namespace

bool recording() { return std::getenv("RECORD_ANSWERS") != nullptr; }

void compareWithAnswer(const std::string& expression, long long actual, const char* file, int line) {
  std::string key = std::string(testing::UnitTest::GetInstance()->current_test_info()->name()) + ": " + expression;
  if (const int count = ++occurrences[key]; count > 1) key += " #" + std::to_string(count);
  if (recording()) {
    std::ofstream(std::getenv("RECORD_ANSWERS"), std::ios::app) << key << " = " << actual << "\n";
    return;
  }
  static const auto answers = [] {
    std::map<std::string, long long> all;
    readAnswers(all, "answers.txt");
    readAnswers(all, "differences.txt");
    return all;
  }();
  const auto found = answers.find(key);
  if (found == answers.end()) {
    ADD_FAILURE_AT(file, line) << "no recorded answer for " << key << " = " << actual;
  } else if (found->second != actual) {
    ADD_FAILURE_AT(file, line) << key << " is " << actual << " instead of " << found->second;
  }
}

void* findFunction(const char* name, int version, cuuint64_t flags) {
  void* address = nullptr;
  EXPECT_OK(cuGetProcAddress(name, &address, version, flags, nullptr));
  return address;
}

std::string imagePath(const std::string& name) {
  const char* folder = std::getenv("IMAGE_FOLDER");
  return std::string(folder != nullptr ? folder : IMAGE_FOLDER) + "/" + name;
}

std::string contentOf(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  EXPECT_TRUE(file) << path;
  return {std::istreambuf_iterator<char>(file), {}};
}

std::string runChild(const std::string& name, const std::string& environment) {
  const std::string command = environment + " /proc/" + std::to_string(getpid()) +
                              "/exe --gtest_also_run_disabled_tests --gtest_filter='*.DISABLED_" + name + "' 2>&1";
  std::FILE* pipe = popen(command.c_str(), "r");
  std::string output;
  for (int character; (character = std::fgetc(pipe)) != EOF;) output.push_back(static_cast<char>(character));
  EXPECT_EQ(pclose(pipe), 0) << output;
  EXPECT_NE(output.find("PASSED  ] 1 test"), std::string::npos) << output;
  return output;
}

void Driver::SetUp() {
  occurrences.clear();
  OK(cuInit(0));
  OK(cuCtxCreate(&context, nullptr, 0, 0));
  OK(cuModuleLoad(&module, imagePath("basic.ptx").c_str()));
  // NVIDIA's driver may wait for the device when it loads a kernel, which would deadlock behind a Gate.
  OK(cuFuncLoad(function("append")));
  stream = newStream();
  OK(cuMemAlloc(&data, kBytes));
  OK(cuMemsetD32(data, 0, kWords));
  OK(cuCtxSynchronize());
}

void Driver::TearDown() { EXPECT_OK(cuCtxDestroy(context)); }

CUfunction Driver::function(const char* name) {
  CUfunction found = nullptr;
  EXPECT_OK(cuModuleGetFunction(&found, module, name));
  return found;
}

CUstream Driver::newStream(unsigned flags) {
  CUstream created = nullptr;
  EXPECT_OK(cuStreamCreate(&created, flags));
  return created;
}

CUevent Driver::newEvent(unsigned flags) {
  CUevent created = nullptr;
  EXPECT_OK(cuEventCreate(&created, flags));
  return created;
}

int* Driver::newPinned(size_t words) {
  void* memory = nullptr;
  EXPECT_OK(cuMemAllocHost(&memory, words * sizeof(int)));
  std::fill_n(static_cast<int*>(memory), words, 0);
  return static_cast<int*>(memory);
}

int Driver::attribute(CUdevice_attribute attribute) {
  int value = 0;
  EXPECT_OK(cuDeviceGetAttribute(&value, attribute, 0));
  return value;
}

std::vector<int> Driver::read(CUdeviceptr address, size_t words) {
  std::vector<int> values(words);
  EXPECT_OK(cuCtxSynchronize());
  EXPECT_OK(cuMemcpyDtoH(values.data(), address, words * sizeof(int)));
  return values;
}

bool await(const std::atomic<bool>& flag) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(10);
  while (!flag && std::chrono::steady_clock::now() < deadline)
    std::this_thread::sleep_for(std::chrono::microseconds(100));
  return flag;
}

void raiseFlag(void* flag) { *static_cast<std::atomic<bool>*>(flag) = true; }

Gate::Gate(CUstream stream) {
  const auto hold = [](void* pointer) {
    auto& gate = *static_cast<Gate*>(pointer);
    EXPECT_TRUE(await(gate.open_)) << "a call waited for a stream that it should not have";
    gate.passed_ = true;
  };
  EXPECT_OK(cuLaunchHostFunc(stream, hold, this));
}

Gate::~Gate() {
  open();
  await(passed_);
}
