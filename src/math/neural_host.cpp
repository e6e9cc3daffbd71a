// Convolutions on the CPU device, through oneDNN 2, which packages carry. Its interface changed in version 3.

#include "math/neural.h"

#if __has_include(<oneapi/dnnl/dnnl.h>)
#include <oneapi/dnnl/dnnl.h>
#endif

#if DNNL_VERSION_MAJOR != 2

bool rewarp::math::convolveOnHost(Stream, const Convolution&) { return false; }

#else

#include <algorithm>
#include <memory>
#include <optional>

#include "math/operands.h"
#include "math/provider.h"
#include "support/error.h"
#include "support/home.h"
#include "support/library.h"
#include "support/log.h"
#include "support/platform.h"

namespace rewarp::math {
namespace {

Library loadOneDnn() {
  const char* name = kOnWindows ? "dnnl.dll" : "libdnnl.so.2";
  const std::string path = carriedFile(name).value_or(name);
  try {
    return Library(path);
  } catch (const Error&) {
    // It needs OpenMP. The system's comes first, since the program may later need a newer one than we carry.
    const auto openMp = carriedFile("libgomp.so.1");
    if (!openMp) throw;
    const Library loaded(*openMp);
    return Library(path);
  }
}

#define FUNCTION(name) decltype(dnnl_##name)* name = library.require<decltype(dnnl_##name)>("dnnl_" #name)

struct OneDnn {
  Library library = loadOneDnn();
  FUNCTION(engine_create);
  FUNCTION(stream_create);
  FUNCTION(stream_wait);
  FUNCTION(stream_destroy);
  FUNCTION(memory_desc_init_by_strides);
  FUNCTION(memory_desc_init_by_tag);
  FUNCTION(memory_desc_equal);
  FUNCTION(memory_create);
  FUNCTION(memory_destroy);
  FUNCTION(dilated_convolution_forward_desc_init);
  FUNCTION(dilated_convolution_backward_data_desc_init);
  FUNCTION(dilated_convolution_backward_weights_desc_init);
  FUNCTION(primitive_desc_create);
  FUNCTION(primitive_desc_query_md);
  FUNCTION(primitive_desc_destroy);
  FUNCTION(reorder_primitive_desc_create);
  FUNCTION(primitive_create);
  FUNCTION(primitive_execute);
  FUNCTION(primitive_destroy);
  FUNCTION(primitive_attr_create);
  FUNCTION(primitive_attr_set_output_scales);
  FUNCTION(primitive_attr_set_post_ops);
  FUNCTION(primitive_attr_destroy);
  FUNCTION(post_ops_create);
  FUNCTION(post_ops_append_sum);
  FUNCTION(post_ops_destroy);
  dnnl_engine_t engine = nullptr;
};

#undef FUNCTION

void expect(dnnl_status_t status) {
  if (status != dnnl_success) fail(Status::Internal, "oneDNN gave status {}", static_cast<int>(status));
}

const OneDnn* loaded() {
  static const OneDnn* const api = []() -> const OneDnn* {
    try {
      auto candidate = std::make_unique<OneDnn>();
      expect(candidate->engine_create(&candidate->engine, dnnl_cpu, 0));
      return candidate.release();
    } catch (const Error& error) {
      debug(error.what());
      return nullptr;
    }
  }();
  return api;
}

template <class T>
using Owned = std::unique_ptr<T, dnnl_status_t (*)(T*)>;

template <class T, class Create, class... Arguments>
Owned<T> own(dnnl_status_t (*destroy)(T*), Create create, Arguments... arguments) {
  T* object = nullptr;
  expect(create(&object, arguments...));
  return {object, destroy};
}

/// One of x, w and y, as the caller has it and with the layout left to oneDNN.
struct Operand {
  void* data;
  dnnl_memory_desc_t given, open;
  dnnl_query_t query;
  int role;
};

/// The caller's convolution in oneDNN's terms. Plain data, so that primitives can be made on the thread that runs them.
struct Plan {
  Operand operands[3];  ///< The result is last.
  dnnl_convolution_desc_t forward, pass;
  float alpha, beta;
};

/// `flat` is 1 to leave out the depth. A filter of several groups gains a first dimension.
Operand describe(const OneDnn& api, const Volume& volume, int flat, int groups, dnnl_query_t query, int role) {
  std::vector<dnnl_dim_t> sizes(volume.sizes, volume.sizes + 5), strides(volume.strides, volume.strides + 5);
  for (auto* list : {&sizes, &strides}) list->erase(list->begin() + 2, list->begin() + 2 + flat);
  if (groups > 1) {
    sizes[0] /= groups;
    strides.insert(strides.begin(), strides[0] * sizes[0]);
    sizes.insert(sizes.begin(), groups);
  }
  // The stride of a single element means nothing, but oneDNN checks that it overlaps no other.
  dnnl_dim_t span = 1;
  for (size_t d = 0; d < sizes.size(); ++d) span = std::max(span, sizes[d] * strides[d]);
  for (size_t d = 0; d < sizes.size(); ++d) strides[d] = sizes[d] == 1 ? span : strides[d];
  const dnnl_data_type_t type = volume.type == Type::F32 ? dnnl_f32 : volume.type == Type::F16 ? dnnl_f16 : dnnl_bf16;
  Operand operand{const_cast<void*>(volume.data), {}, {}, query, role};
  expect(api.memory_desc_init_by_strides(&operand.given, sizes.size(), sizes.data(), type, strides.data()));
  expect(api.memory_desc_init_by_tag(&operand.open, sizes.size(), sizes.data(), dnnl_f32, dnnl_format_tag_any));
  return operand;
}

Plan planFor(const OneDnn& api, const Convolution& c) {
  const bool data = c.pass == Convolution::Pass::Data, filter = c.pass == Convolution::Pass::Filter,
             forward = !data && !filter;
  const int flat = c.x.sizes[2] == 1 && c.w.sizes[2] == 1 && c.y.sizes[2] == 1 && c.window.padding[0] == 0;
  const Operand x = describe(api, c.x, flat, 1, data ? dnnl_query_diff_src_md : dnnl_query_src_md,
                             data ? DNNL_ARG_DIFF_SRC : DNNL_ARG_SRC);
  const Operand w = describe(api, c.w, flat, c.groups, filter ? dnnl_query_diff_weights_md : dnnl_query_weights_md,
                             filter ? DNNL_ARG_DIFF_WEIGHTS : DNNL_ARG_WEIGHTS);
  const Operand y = describe(api, c.y, flat, 1, forward ? dnnl_query_dst_md : dnnl_query_diff_dst_md,
                             forward ? DNNL_ARG_DST : DNNL_ARG_DIFF_DST);
  dnnl_dims_t strides{}, gaps{}, before{}, after{};
  for (int d = flat, i = 0; d < 3; ++d, ++i) {
    strides[i] = c.window.strides[d];
    gaps[i] = c.window.dilations[d] - 1;
    before[i] = c.window.padding[d];
    const int64_t reach = (c.y.sizes[d + 2] - 1) * strides[i] + (c.window.sizes[d] - 1) * (gaps[i] + 1) + 1;
    after[i] = std::max<int64_t>(reach - c.x.sizes[d + 2] - before[i], 0);
  }
  Plan plan{{data ? y : x, filter ? y : w,
             forward ? y
             : data  ? x
                     : w},
            {},
            {},
            static_cast<float>(c.alpha),
            static_cast<float>(c.beta)};
  const dnnl_alg_kind_t direct = dnnl_convolution_direct;
  expect(api.dilated_convolution_forward_desc_init(&plan.forward, dnnl_forward_training, direct, &x.open, &w.open,
                                                   nullptr, &y.open, strides, gaps, before, after));
  plan.pass = plan.forward;
  if (data)
    expect(api.dilated_convolution_backward_data_desc_init(&plan.pass, direct, &x.open, &w.open, &y.open, strides, gaps,
                                                           before, after));
  if (filter)
    expect(api.dilated_convolution_backward_weights_desc_init(&plan.pass, direct, &x.open, &w.open, nullptr, &y.open,
                                                              strides, gaps, before, after));
  return plan;
}

void requireOperands(const Convolution& work) {
  using Pass = Convolution::Pass;
  for (const auto& [volume, writtenBy] :
       {std::pair{&work.x, Pass::Data}, {&work.w, Pass::Filter}, {&work.y, Pass::Forward}}) {
    Axis axes[5];
    for (int d = 0; d < 5; ++d) axes[d] = {volume->sizes[d], volume->strides[d]};
    requireMemory(volume->data, volume->type, axes, {}, work.pass == writtenBy ? Use::Write : Use::Read);
  }
}

class Run {
 public:
  explicit Run(const OneDnn& api)
      : api_(api), stream_(own(api.stream_destroy, api.stream_create, api.engine, dnnl_stream_default_flags)) {}

  void convolve(const Plan& plan) {
    const auto hint =
        own(api_.primitive_desc_destroy, api_.primitive_desc_create, &plan.forward, nullptr, api_.engine, nullptr);
    const auto chosen =
        own(api_.primitive_desc_destroy, api_.primitive_desc_create, &plan.pass, nullptr, api_.engine, hint.get());
    const Operand& result = plan.operands[2];
    std::vector<dnnl_exec_arg_t> arguments;
    const dnnl_memory_desc_t* wanted = nullptr;
    bool inPlace = false;
    for (const Operand& operand : plan.operands) {
      wanted = api_.primitive_desc_query_md(chosen.get(), operand.query, 0);
      inPlace = api_.memory_desc_equal(wanted, &operand.given) &&
                (&operand != &result || (plan.alpha == 1 && plan.beta == 0));
      arguments.push_back({operand.role, memory(*wanted, inPlace ? operand.data : DNNL_MEMORY_ALLOCATE)});
      if (!inPlace && &operand != &result)
        reorder(operand.given, memory(operand.given, operand.data), *wanted, arguments.back().memory, 1, 0);
    }
    execute(chosen.get(), arguments);
    if (!inPlace)
      reorder(*wanted, arguments.back().memory, result.given, memory(result.given, result.data), plan.alpha, plan.beta);
  }

 private:
  dnnl_memory_t memory(const dnnl_memory_desc_t& layout, void* data) {
    return memories_.emplace_back(own(api_.memory_destroy, api_.memory_create, &layout, api_.engine, data)).get();
  }

  void execute(dnnl_primitive_desc_t description, const std::vector<dnnl_exec_arg_t>& arguments) {
    const auto primitive = own(api_.primitive_destroy, api_.primitive_create, description);
    expect(api_.primitive_execute(primitive.get(), stream_.get(), arguments.size(), arguments.data()));
    expect(api_.stream_wait(stream_.get()));
  }

  void reorder(const dnnl_memory_desc_t& fromLayout, dnnl_memory_t from, const dnnl_memory_desc_t& toLayout,
               dnnl_memory_t to, float alpha, float beta) {
    const auto attributes = own(api_.primitive_attr_destroy, api_.primitive_attr_create);
    const auto after = own(api_.post_ops_destroy, api_.post_ops_create);
    if (beta != 0) expect(api_.post_ops_append_sum(after.get(), beta));
    expect(api_.primitive_attr_set_post_ops(attributes.get(), after.get()));
    expect(api_.primitive_attr_set_output_scales(attributes.get(), 1, 0, &alpha));
    const auto description = own(api_.primitive_desc_destroy, api_.reorder_primitive_desc_create, &fromLayout,
                                 api_.engine, &toLayout, api_.engine, attributes.get());
    execute(description.get(), {{DNNL_ARG_FROM, from}, {DNNL_ARG_TO, to}});
  }

  const OneDnn& api_;
  Owned<dnnl_stream> stream_;
  std::vector<Owned<dnnl_memory>> memories_;
};

}  // namespace

bool convolveOnHost(Stream stream, const Convolution& work) {
  for (const Type type : {work.x.type, work.w.type, work.y.type}) {
    if (type != Type::F32 && type != Type::F16 && type != Type::BF16) return false;
  }
  const OneDnn* api = work.flipped ? nullptr : loaded();
  if (api == nullptr) return false;
  std::optional<Plan> plan;
  try {
    plan = planFor(*api, work);
  } catch (const Error& error) {
    debug(error.what());
    return false;
  }
  servedBy("oneDNN");
  enqueue(stream, [api, plan, work] {
    requireOperands(work);
    Run(*api).convolve(*plan);
  });
  return true;
}

}  // namespace rewarp::math

#endif
