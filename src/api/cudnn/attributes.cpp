// Every attribute that a backend descriptor takes, and what becomes of it.

#include "api/cudnn/graph.h"

namespace rewarp::api {
namespace {

enum class Use {
  Required,
  Optional,  ///< It has a default. Values that we cannot honour are refused when the graph is finalised.
  Hint,      ///< It changes only the speed or the precision of NVIDIA's engines.
  Refused,
};

struct Rule {
  cudnnBackendDescriptorType_t descriptor;
  int name;
  const char* text;
  cudnnBackendAttributeType_t type;  ///< DOUBLE stands for FLOAT too.
  Use use;
};

#define RULE_AS(descriptor, prefix, name, type, use)                                                       \
  {CUDNN_BACKEND_##descriptor##_DESCRIPTOR, CUDNN_ATTR_##prefix##_##name, "CUDNN_ATTR_" #prefix "_" #name, \
   CUDNN_TYPE_##type, Use::use}
#define RULE(descriptor, name, type, use) RULE_AS(descriptor, descriptor, name, type, use)
#define CONVOLUTION_RULES(pass, prefix, x, w, y)                                                                      \
  RULE_AS(OPERATION_CONVOLUTION_##pass, OPERATION_CONVOLUTION_##prefix, x, BACKEND_DESCRIPTOR, Required),             \
      RULE_AS(OPERATION_CONVOLUTION_##pass, OPERATION_CONVOLUTION_##prefix, w, BACKEND_DESCRIPTOR, Required),         \
      RULE_AS(OPERATION_CONVOLUTION_##pass, OPERATION_CONVOLUTION_##prefix, y, BACKEND_DESCRIPTOR, Required),         \
      RULE_AS(OPERATION_CONVOLUTION_##pass, OPERATION_CONVOLUTION_##prefix, CONV_DESC, BACKEND_DESCRIPTOR, Required), \
      RULE_AS(OPERATION_CONVOLUTION_##pass, OPERATION_CONVOLUTION_##prefix, ALPHA, DOUBLE, Optional),                 \
      RULE_AS(OPERATION_CONVOLUTION_##pass, OPERATION_CONVOLUTION_##prefix, BETA, DOUBLE, Optional)

constexpr Rule kRules[] = {
    RULE(TENSOR, DATA_TYPE, DATA_TYPE, Required),
    RULE(TENSOR, DIMENSIONS, INT64, Required),
    RULE(TENSOR, STRIDES, INT64, Required),
    RULE(TENSOR, UNIQUE_ID, INT64, Required),
    RULE(TENSOR, IS_VIRTUAL, BOOLEAN, Optional),
    RULE(TENSOR, IS_BY_VALUE, BOOLEAN, Optional),
    RULE(TENSOR, VECTOR_COUNT, INT64, Optional),
    RULE(TENSOR, VECTORIZED_DIMENSION, INT64, Optional),
    RULE(TENSOR, REORDERING_MODE, TENSOR_REORDERING_MODE, Optional),
    RULE(TENSOR, RAGGED_OFFSET_DESC, BACKEND_DESCRIPTOR, Optional),
    RULE(TENSOR, BYTE_ALIGNMENT, INT64, Hint),

    RULE(CONVOLUTION, CONV_MODE, CONVOLUTION_MODE, Required),
    RULE(CONVOLUTION, SPATIAL_DIMS, INT64, Required),
    RULE(CONVOLUTION, PRE_PADDINGS, INT64, Required),
    RULE(CONVOLUTION, POST_PADDINGS, INT64, Required),
    RULE(CONVOLUTION, FILTER_STRIDES, INT64, Required),
    RULE(CONVOLUTION, DILATIONS, INT64, Required),
    RULE(CONVOLUTION, COMP_TYPE, DATA_TYPE, Hint),
    CONVOLUTION_RULES(FORWARD, FORWARD, X, W, Y),
    CONVOLUTION_RULES(BACKWARD_DATA, BWD_DATA, DX, W, DY),
    CONVOLUTION_RULES(BACKWARD_FILTER, BWD_FILTER, X, DW, DY),

    RULE(POINTWISE, MODE, POINTWISE_MODE, Required),
    RULE(POINTWISE, NAN_PROPAGATION, NAN_PROPOGATION, Optional),
    RULE(POINTWISE, RELU_LOWER_CLIP, DOUBLE, Optional),
    RULE(POINTWISE, RELU_UPPER_CLIP, DOUBLE, Optional),
    RULE(POINTWISE, RELU_LOWER_CLIP_SLOPE, DOUBLE, Optional),
    RULE(POINTWISE, ELU_ALPHA, DOUBLE, Optional),
    RULE(POINTWISE, SWISH_BETA, DOUBLE, Optional),
    RULE(POINTWISE, SOFTPLUS_BETA, DOUBLE, Optional),  // These two belong to modes that are refused.
    RULE(POINTWISE, AXIS, INT64, Optional),
    RULE(POINTWISE, MATH_PREC, DATA_TYPE, Hint),
    RULE(OPERATION_POINTWISE, PW_DESCRIPTOR, BACKEND_DESCRIPTOR, Required),
    RULE(OPERATION_POINTWISE, XDESC, BACKEND_DESCRIPTOR, Optional),
    RULE(OPERATION_POINTWISE, BDESC, BACKEND_DESCRIPTOR, Optional),
    RULE(OPERATION_POINTWISE, TDESC, BACKEND_DESCRIPTOR, Optional),
    RULE(OPERATION_POINTWISE, YDESC, BACKEND_DESCRIPTOR, Optional),
    RULE(OPERATION_POINTWISE, DXDESC, BACKEND_DESCRIPTOR, Optional),
    RULE(OPERATION_POINTWISE, DYDESC, BACKEND_DESCRIPTOR, Optional),
    RULE(OPERATION_POINTWISE, ALPHA1, DOUBLE, Optional),
    RULE(OPERATION_POINTWISE, ALPHA2, DOUBLE, Optional),

    RULE(OPERATION_MATMUL, ADESC, BACKEND_DESCRIPTOR, Required),
    RULE(OPERATION_MATMUL, BDESC, BACKEND_DESCRIPTOR, Required),
    RULE(OPERATION_MATMUL, CDESC, BACKEND_DESCRIPTOR, Required),
    RULE(OPERATION_MATMUL, IRREGULARLY_STRIDED_BATCH_COUNT, INT64, Optional),
    RULE(OPERATION_MATMUL, GEMM_M_OVERRIDE_DESC, BACKEND_DESCRIPTOR, Optional),
    RULE(OPERATION_MATMUL, GEMM_N_OVERRIDE_DESC, BACKEND_DESCRIPTOR, Optional),
    RULE(OPERATION_MATMUL, GEMM_K_OVERRIDE_DESC, BACKEND_DESCRIPTOR, Optional),
    RULE(OPERATION_MATMUL, DESC, BACKEND_DESCRIPTOR, Hint),  // The precision, and a padding for the overrides.

    RULE(OPERATIONGRAPH, OPS, BACKEND_DESCRIPTOR, Required),
    RULE(OPERATIONGRAPH, IS_DYNAMIC_SHAPE_ENABLED, BOOLEAN, Optional),
    RULE(OPERATIONGRAPH, IS_SAME_TOPOLOGY, BOOLEAN, Hint),
    RULE(OPERATIONGRAPH, HANDLE, HANDLE, Hint),
    RULE(ENGINEHEUR, OPERATION_GRAPH, BACKEND_DESCRIPTOR, Required),
    RULE(ENGINEHEUR, MODE, HEUR_MODE, Hint),
    RULE(ENGINEHEUR, SM_COUNT_TARGET, INT32, Hint),
    RULE(ENGINEHEUR, DEVICEPROP, BACKEND_DESCRIPTOR, Hint),
    RULE(ENGINE, OPERATION_GRAPH, BACKEND_DESCRIPTOR, Required),
    RULE(ENGINE, GLOBAL_INDEX, INT64, Required),
    RULE(ENGINE, SM_COUNT_TARGET, INT32, Hint),
    RULE(ENGINE, DEVICEPROP, BACKEND_DESCRIPTOR, Hint),
    RULE(ENGINE, DISABLE_CLUSTER_COOPERATIVE, BOOLEAN, Hint),
    RULE(ENGINECFG, ENGINE, BACKEND_DESCRIPTOR, Required),
    RULE(ENGINECFG, KNOB_CHOICES, BACKEND_DESCRIPTOR, Hint),
    RULE(EXECUTION_PLAN, ENGINE_CONFIG, BACKEND_DESCRIPTOR, Required),
    RULE(EXECUTION_PLAN, HANDLE, HANDLE, Hint),
    RULE(EXECUTION_PLAN, KERNEL_CACHE, BACKEND_DESCRIPTOR, Hint),
    RULE(EXECUTION_PLAN, DEVICEPROP, BACKEND_DESCRIPTOR, Hint),
    RULE(EXECUTION_PLAN, JSON_REPRESENTATION, CHAR, Refused),

    RULE(VARIANT_PACK, UNIQUE_IDS, INT64, Required),
    RULE(VARIANT_PACK, DATA_POINTERS, VOID_PTR, Required),
    RULE(VARIANT_PACK, WORKSPACE, VOID_PTR, Optional),
    RULE(VARIANT_PACK, INTERMEDIATES, BACKEND_DESCRIPTOR, Refused),
    RULE(VARIANT_PACK, OVERRIDE_UNIQUE_IDS, INT64, Refused),
    RULE(VARIANT_PACK, OVERRIDE_SHAPES, VOID_PTR, Refused),
    RULE(VARIANT_PACK, OVERRIDE_STRIDES, VOID_PTR, Refused),
};

}  // namespace

void checkSettable(const Node& node, int name, cudnnBackendAttributeType_t type, int64_t count) {
  // A descriptor without rules either is a hint, or belongs to an operation that its graph will refuse.
  if (std::ranges::find(kRules, node.type, &Rule::descriptor) == std::end(kRules)) return;
  const Rule* rule = std::ranges::find(kRules, name, &Rule::name);
  if (rule == std::end(kRules) || rule->descriptor != node.type)
    fail(Status::InvalidValue, "attribute {} cannot be set in this kind of descriptor", name);
  if (rule->use == Use::Refused && count > 0) fail(Status::NotSupported, "{} is not supported", rule->text);
  const bool isRead = rule->use == Use::Required || rule->use == Use::Optional;
  if (isRead && (type == CUDNN_TYPE_FLOAT ? CUDNN_TYPE_DOUBLE : type) != rule->type)
    fail(Status::InvalidValue, "{} was given a value of the wrong type", rule->text);
}

void checkComplete(const Node& node) {
  for (const Rule& rule : kRules) {
    if (rule.descriptor == node.type && rule.use == Use::Required && !node.attributes.contains(rule.name))
      fail(Status::InvalidValue, "{} has not been set", rule.text);
  }
}

}  // namespace rewarp::api
