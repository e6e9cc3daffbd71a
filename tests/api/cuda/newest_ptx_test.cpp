#include <dlfcn.h>

#include <cstring>

#include "fixture.h"

namespace {

class Texts : public Driver {
 protected:
  static std::string moduleWith(const std::string& body, const std::string& before = "", const char* name = "k") {
    return ".version 8.1\n.target sm_90\n.address_size 64\n" + before + "\n.visible .entry " + name +
           "(.param .u64 p) {\n.reg .b64 out; .reg .b32 v; ld.param.u64 out, [p];\n" + body + "\nst.u32 [out], v;\n}\n";
  }

  char log[400] = {};
  CUjit_option options[2] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  void* values[2] = {log, reinterpret_cast<void*>(sizeof log)};
};

TEST_F(Texts, AreCheckedWhenTheyAreLoaded) {
  CUmodule other = nullptr;
  for (const std::string& text : {moduleWith("ad.u32 v, v, v;"), moduleWith("", ".func unused() { frob; }"),
                                  moduleWith("call absent;", ".extern .func absent();")}) {
    EXPECT_EQ(cuModuleLoadData(&other, text.c_str()), CUDA_ERROR_INVALID_PTX) << text;
  }
  const std::string text = moduleWith("add.u32 v, v, undeclared;");
  EXPECT_EQ(cuModuleLoadDataEx(&other, text.c_str(), 2, options, values), CUDA_ERROR_INVALID_PTX);
  EXPECT_NE(std::strstr(log, "undeclared"), nullptr) << log;
  EXPECT_EQ(reinterpret_cast<size_t>(values[1]), std::strlen(log));
}

TEST_F(Texts, OnlyFillTheLogOfALibrary) {
  CUlibrary library = nullptr;
  OK(cuLibraryLoadData(&library, moduleWith("frob;").c_str(), options, values, 2, nullptr, nullptr, 0));
  EXPECT_NE(std::strstr(log, "frob"), nullptr) << log;
  OK(cuLibraryUnload(library));
}

TEST_F(Texts, AreCheckedWhenTheyAreLinked) {
  CUlinkState state = nullptr;
  std::string bad = moduleWith("frob;"), needy = moduleWith("call absent;", ".extern .func absent();");
  OK(cuLinkCreate(0, nullptr, nullptr, &state));
  EXPECT_EQ(cuLinkAddData(state, CU_JIT_INPUT_PTX, bad.data(), bad.size() + 1, "bad", 0, nullptr, nullptr),
            CUDA_ERROR_INVALID_PTX);
  OK(cuLinkAddData(state, CU_JIT_INPUT_PTX, needy.data(), needy.size() + 1, "needy", 0, nullptr, nullptr));
  void* image = nullptr;
  size_t bytes = 0;
  EXPECT_EQ(cuLinkComplete(state, &image, &bytes), CUDA_ERROR_UNKNOWN);
  OK(cuLinkDestroy(state));
}

TEST_F(Texts, DeclareVariablesAnywhere) {
  const std::pair<const char*, const char*> kPlaces[] = {
      {"", "mov.b32 v, 0; .const .u32 t[2] = {1, 42}; ld.const.u32 v, [t+4];"},
      {".global .u32 n = 1;", "{ .global .u32 n = 2; } { .global .u32 n = 42; ld.global.u32 v, [n]; }"},
      {".shared .u32 s<2>;", "st.shared.u32 [s1], 42; st.shared.u32 [s0], 1; ld.shared.u32 v, [s1];"},
      {".local .u32 s; .func set() { st.local.u32 [s], 42; }",
       ".local .u32 own; st.local.u32 [own], 1; call set; st.local.u32 [own], 2; ld.local.u32 v, [s];"},
      {".reg .b32 outer;", "mov.b32 outer, 42; mov.b32 v, outer;"}};
  for (const auto& [before, body] : kPlaces) {
    OK(cuMemsetD32(data, 0, 1));
    OK(cuModuleLoadData(&module, moduleWith(body, before).c_str()));
    OK(launch("k", nullptr, data));
    EXPECT_EQ(word(), 42) << body;
  }
}

TEST_F(Texts, AFaultIsPrintedOnceWithAShortName) {
  ONLY_ON_REWARP();
  const char* name = "_ZN2ns5scaleIfEEvPT_";
  OK(cuModuleLoadData(&module, moduleWith("multimem.st.b32 [out], v;", "", name).c_str()));
  testing::internal::CaptureStderr();
  OK(launch(name, stream, data));
  EXPECT_EQ(cuStreamSynchronize(stream), CUDA_ERROR_NOT_SUPPORTED);
  EXPECT_EQ(cuCtxSynchronize(), CUDA_ERROR_NOT_SUPPORTED);
  EXPECT_EQ(cuMemsetD32(data, 0, 1), CUDA_ERROR_NOT_SUPPORTED);
  const std::string said = testing::internal::GetCapturedStderr();
  EXPECT_EQ(std::ranges::count(said, '\n'), 1) << said;
  EXPECT_NE(said.find("kernel ns::scale<float>"), std::string::npos) << said;
}

class TensorMaps : public Driver {
 protected:
  struct Plane {
    cuuint64_t sizes[2] = {64, 20}, stride = 128;
    cuuint32_t box[2] = {8, 4}, steps[2] = {1, 1};
    CUtensorMapSwizzle swizzle = CU_TENSOR_MAP_SWIZZLE_NONE;
    CUtensorMapFloatOOBfill fill = CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE;
    size_t offset = 0;
  };

  CUresult encode(const Plane& plane) {
    return cuTensorMapEncodeTiled(&map, CU_TENSOR_MAP_DATA_TYPE_UINT16, 2, reinterpret_cast<void*>(data + plane.offset),
                                  plane.sizes, &plane.stride, plane.box, plane.steps, CU_TENSOR_MAP_INTERLEAVE_NONE,
                                  plane.swizzle, CU_TENSOR_MAP_L2_PROMOTION_NONE, plane.fill);
  }

  CUtensorMap map{};
};

TEST_F(TensorMaps, RefuseWhatNoCopyCouldDo) {
  for (const Plane& plane :
       {Plane{.sizes = {0, 4}}, Plane{.sizes = {(1ULL << 32) + 1, 4}}, Plane{.stride = 136},
        Plane{.stride = 1ULL << 40}, Plane{.box = {4, 4}}, Plane{.box = {264, 4}}, Plane{.box = {8, 0}},
        Plane{.steps = {1, 9}}, Plane{.box = {32, 4}, .swizzle = CU_TENSOR_MAP_SWIZZLE_32B},
        Plane{.fill = CU_TENSOR_MAP_FLOAT_OOB_FILL_NAN_REQUEST_ZERO_FMA}, Plane{.offset = 8}}) {
    EXPECT_EQ(encode(plane), CUDA_ERROR_INVALID_VALUE);
  }
}

TEST_F(TensorMaps, TakeAnotherAddress) {
  OK(encode({.offset = 32}));
  const CUtensorMap wanted = map;
  OK(encode({}));
  EXPECT_EQ(cuTensorMapReplaceAddress(&map, reinterpret_cast<void*>(data + 8)), CUDA_ERROR_INVALID_VALUE);
  OK(cuTensorMapReplaceAddress(&map, reinterpret_cast<void*>(data + 32)));
  EXPECT_EQ(std::memcmp(&map, &wanted, sizeof map), 0);
}

// By the manual: the GPUs that we have recorded lack this mode.
TEST_F(TensorMaps, ReadWidePixelsAlongOneLineOfEachImage) {
  ONLY_ON_REWARP();
  OK(cuModuleLoadData(&module, R"(.version 8.7 .target sm_120 .address_size 64
      .entry k(.param .align 64 .b8 map[128], .param .u64 out) {
        .shared .align 128 .b8 box[96]; .shared .align 8 .b64 arrived; .reg .b64 at;
        mbarrier.init.shared.b64 [arrived], 1;
        mov.u64 at, map; cvta.param.u64 at, at;
        cp.async.bulk.tensor.4d.shared::cta.global.im2col::w.mbarrier::complete_tx::bytes
            [box], [at, {0, 0, 1, 0}], [arrived], {2, 1};
        ld.param.u64 at, [out];
        cp.async.bulk.global.shared::cta.bulk_group [at], [box], 96;
      })"));
  // Two images of two lines of three pixels. Each pixel's channels hold its number, from 1.
  for (unsigned pixel = 0; pixel < 12; ++pixel) OK(cuMemsetD32(data + 16 * pixel, pixel + 1, 4));
  const cuuint64_t sizes[] = {4, 3, 2, 2}, strides[] = {16, 48, 96};
  const cuuint32_t steps[] = {1, 1, 1, 1};
  OK(cuTensorMapEncodeIm2colWide(&map, CU_TENSOR_MAP_DATA_TYPE_UINT32, 4, reinterpret_cast<void*>(data), sizes, strides,
                                 -1, 0, 4, 4, steps, CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_IM2COL_WIDE_MODE_W,
                                 CU_TENSOR_MAP_SWIZZLE_NONE, CU_TENSOR_MAP_L2_PROMOTION_NONE,
                                 CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE));
  CUtensorMapAllocClass chosen = CU_TENSOR_MAP_ALLOC_CLASS_AUTO;
  OK(cuTensorMapSetAllocationClass(&map, CU_TENSOR_MAP_ALLOC_CLASS_LARGE, &chosen));
  EXPECT_EQ(chosen, CU_TENSOR_MAP_ALLOC_CLASS_SMALL);
  CUdeviceptr out = data + 1024;
  void* arguments[] = {&map, &out};
  OK(cuLaunchKernel(function("k"), 1, 1, 1, 1, 1, 1, 0, nullptr, arguments, nullptr));
  std::vector<int> pixels;
  for (size_t pixel = 0; pixel < 6; ++pixel) pixels.push_back(word(256 + 4 * pixel));
  EXPECT_EQ(pixels, (std::vector<int>{5, 6, 0, 10, 11, 12}));
}

TEST(Child, DISABLED_LoadANewerLibrary) {
  const auto major = [] {
    int value = 0;
    EXPECT_OK(cuDeviceGetAttribute(&value, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 0));
    return value;
  };
  CUlibrary library = nullptr;
  OK(cuInit(0));
  EXPECT_EQ(major(), 8);
  const void* image = dlsym(dlopen(imagePath("newer.so").c_str(), RTLD_NOW), "fatBinary");
  EXPECT_EQ(cuLibraryLoadData(&library, image, nullptr, nullptr, 0, nullptr, nullptr, 0), CUDA_ERROR_NO_BINARY_FOR_GPU);
  EXPECT_EQ(major(), 12);
  OK(cuLibraryLoadData(&library, image, nullptr, nullptr, 0, nullptr, nullptr, 0));
}

TEST(Capability, IsNeverBelowWhatALibraryWasBuiltFor) {
  ONLY_ON_REWARP();
  EXPECT_NE(runChild("LoadANewerLibrary").find("Run with --cc 12.0"), std::string::npos);
}

}  // namespace
