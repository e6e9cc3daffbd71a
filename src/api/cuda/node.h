#pragma once

#include <span>
#include <vector>

#include "api/cuda/work.h"
#include "driver/runtime/executable.h"
#include "driver/runtime/graph.h"

// What the files on graphs and capture share.
namespace rewarp::api {

using runtime::Edge;
using runtime::Executable;
using runtime::Graph;
using runtime::Node;

/// Unlike other objects, CUDA reports a bad graph or node as an invalid value.
template <class T>
struct GraphPartResolver {
  static std::shared_ptr<T> resolve(uint64_t handle) { return lookUp<T>(handle, Status::InvalidValue); }
};

template <>
struct Resolver<Graph> : GraphPartResolver<Graph> {};
template <>
struct Resolver<Node> : GraphPartResolver<Node> {};
template <>
struct Resolver<Executable> : GraphPartResolver<Executable> {};
template <>
struct Resolver<runtime::UserObject> : GraphPartResolver<runtime::UserObject> {};

/// `data` may be null.
std::vector<Edge> edgesOf(const CUgraphNode* nodes, const CUgraphEdgeData* data, size_t count);

/// Throws unless the edge's data suits its node and a dependent of that type.
void checkEdgeInto(CUgraphNodeType dependent, const Edge& edge);

CUgraphNodeType typeOf(const Node& node);

/// The arrays that it points to last as long as the node.
CUgraphNodeParams describe(Node& node);

}  // namespace rewarp::api
