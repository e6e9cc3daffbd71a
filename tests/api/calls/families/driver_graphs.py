"""Graphs: their structure, the parameters of their nodes, updates, memory and capture."""

import ctypes
import tempfile
from pathlib import Path

import numpy as np
from oracle import OUT, family

from ._driver import (
    DEVICE,
    LOCATIONS,
    Memory,
    instantiate,
    kernel,
    launch,
    launching,
    must,
    new_event,
    new_graph,
    new_stream,
    position,
    run_graph,
)

LIBC = ctypes.CDLL(None)
# Two harmless host functions of one argument.
HOST_FUNCTIONS = [LIBC.labs, LIBC.ffsl]
EDGE_DATA = [(0, 0, 0)] * 6 + [(1, 0, 1), (2, 0, 1), (0, 0, 1), (1, 0, 0), (2, 0, 0), (0, 1, 0), (3, 0, 1), (0, 0, 2)]
TYPES = {"kernel": 0, "copy": 1, "fill": 2, "host": 3, "child": 4, "empty": 5, "wait": 6, "record": 7, "words": 12}


def slots(c, count=16):
    return c.device(np.zeros(count, "u4"))


def add_kernel(c, graph, after, address, value):
    return c.cuGraphAddKernelNode_v2(OUT, graph, after or None, len(after), [launching(c, address, value)])


def listed(c, name, owner, nodes, arrays=1, room=24):
    """What a function that returns lists of nodes gives, with their edge data if it has any."""
    lists, count = [np.zeros(24, "u8") for _ in range(arrays)], np.array([room], "u8")
    data = [np.zeros(24, "u8")] * name.endswith("_v2")
    if status := c.attempt[name](owner, *lists, *data, count):
        return status
    shown = [[position(nodes, int(node)) for node in each[: int(count[0])]] for each in lists]
    return shown + [each[: int(count[0])] for each in data]


def nodes_of(c, graph):
    nodes, count = np.zeros(64, "u8"), np.array([64], "u8")
    c.cuGraphGetNodes(graph, nodes, count)
    return nodes[: int(count[0])].tolist()


def observe_shape(c, graph, nodes, version="_v2"):
    c.value("nodes", listed(c, "cuGraphGetNodes", graph, nodes))
    c.value("roots", listed(c, "cuGraphGetRootNodes", graph, nodes))
    c.value("edges", listed(c, f"cuGraphGetEdges{version}", graph, nodes, arrays=2))
    for node in filter(None, nodes):
        c.value("before", listed(c, f"cuGraphNodeGetDependencies{version}", node, nodes))
        c.value("after", listed(c, f"cuGraphNodeGetDependentNodes{version}", node, nodes))


@family(cases=200)
def structure(c):
    graph, out, nodes = new_graph(c), slots(c), []
    for i in range(5):
        after = [nodes[j] for j in c.permutation("order", i)[: c.integer("edges", 0, 2)]]
        is_empty = c.chance("empty", 0.2)
        nodes.append(
            c.cuGraphAddEmptyNode(OUT, graph, after or None, len(after))
            if is_empty
            else add_kernel(c, graph, after, out + i, i + 1)
        )
    version = c.each("version", ["", "_v2"])
    for _ in range(3):
        step, alive = c.pick("step", ["Add", "Add", "Remove", "destroy"]), [i for i in range(5) if nodes[i]]
        if step == "destroy":
            victim = c.pick("victim", alive)
            c.cuGraphDestroyNode(nodes[victim])
            nodes[victim] = False
            continue
        count = c.pick("count", [1, 1, 1, 2, 0])
        pairs = [sorted([c.pick("from", alive), c.pick("to", alive)], reverse=c.chance("back", 0.1)) for _ in range(2)]
        # NVIDIA's driver gives every edge the data of the first.
        data = [[dict(zip(("from_port", "to_port", "type"), c.pick("data", EDGE_DATA)))] * 2] if version else []
        c.attempt[f"cuGraph{step}Dependencies{version}"](
            graph, *([nodes[pair[end]] for pair in pairs] for end in (0, 1)), *data, count
        )
    nodes = [node or None for node in nodes]
    observe_shape(c, graph, nodes, c.pick("asked", ["", "_v2", "_v2"]))
    c.value("few", listed(c, "cuGraphGetNodes", graph, nodes, room=c.pick("room", [1, 2, 3])))
    clone = c.cuGraphClone(OUT, graph)
    twins = [node and c.cuGraphNodeFindInClone(OUT, node, clone) for node in nodes]
    c.value("cloned nodes", listed(c, "cuGraphGetNodes", clone, twins))
    c.value("cloned edges", listed(c, "cuGraphGetEdges_v2", clone, twins, arrays=2))
    c.cuGraphDestroy(clone)
    run_graph(c, graph)
    c.same("out", out)


class Work:
    """Makes the parameters of any type of node, in variants that leave different marks in `out`."""

    def __init__(self, c):
        self.c, self.out, self.source = c, slots(c, 32), c.device(np.arange(100, 132, dtype="u4"))
        self.pinned, self.events = Memory(c, "pinned", 128, is_source=True), [new_event(c), new_event(c)]

    def kernel(self):
        c = self.c
        return launching(
            c,
            self.out + c.integer("slot", 0, 3),
            c.integer("value", 1, 9),
            c.pick("kernel", ["add", "store"]),
            c.pick("blocks", [1, 2, 3]),
        )

    def copy(self):
        c = self.c
        source = c.pick("source", ["device", "device", "device", "pinned", "unified"])
        fields = (
            {"srcMemoryType": 1, "srcHost": self.pinned.address}
            if source == "pinned"
            else {"srcMemoryType": 2 if source == "device" else 4, "srcDevice": self.source.address}
        )
        fields |= {
            "dstMemoryType": 2,
            "dstDevice": self.out + c.integer("slot", 0, 3),
            "srcXInBytes": c.pick("x", [0, 0, 4]),
        }
        height, pitch = c.pick("height", [1, 1, 1, 2]), c.pick("pitch", [16, 16, 8, 0])
        return fields | {
            "WidthInBytes": c.pick("width", [4, 8, 8]),
            "Height": height,
            "Depth": 1,
            "srcPitch": 16,
            "dstPitch": pitch,
        }

    def fill(self):
        c = self.c
        element = c.pick("element", [4, 4, 4, 2, 1])
        # NVIDIA's driver mixes the bits that do not fit an element into its neighbours.
        value = c.pick("value", [1, 7, 0x12345678]) % 256**element
        fields = {"dst": self.out + c.integer("slot", 0, 3), "value": value, "elementSize": element}
        return fields | {
            "width": c.pick("width", [1, 2, 2]),
            "height": c.pick("height", [1, 1, 2]),
            "pitch": c.pick("pitch", [16, 16, 8, 0]),
        }

    def host(self):
        return {"fn": HOST_FUNCTIONS[self.c.integer("function", 0, 1)], "userData": self.c.integer("data", 0, 3)}

    def words(self):
        c = self.c
        operations = []
        for _ in range(c.pick("count", [1, 2, 2])):
            operation = c.pick("operation", [2, 2, 5, 1, 4, 6])
            slot = self.out + 2 * c.integer("slot", 0, 3)
            if operation == 6:
                operations.append({"memoryBarrier": {"operation": 6, "flags": c.pick("scope", [0, 1])}})
            elif operation in (2, 5):
                operations.append(
                    {
                        "writeValue": {
                            "operation": operation,
                            "address": slot,
                            "value": c.integer("value", 1, 9),
                            "flags": 0,
                        }
                    }
                )
            else:
                operations.append(
                    {"waitValue": {"operation": operation, "address": slot, "flags": c.pick("flags", [0, 3])}}
                )
        array = (type(c.struct("CUstreamBatchMemOpParams")) * 2)(
            *(c.struct("CUstreamBatchMemOpParams", **each) for each in operations)
        )
        return {"ctx": c.context, "count": len(operations), "paramArray": array}

    def child(self):
        graph, after = new_graph(self.c), []
        for _ in range(self.c.pick("length", [1, 1, 2])):
            after = [must(self.c.quiet.cuGraphAddKernelNode_v2(OUT, graph, after or None, len(after), [self.kernel()]))]
        return graph

    def wait(self):
        return self.events[self.c.integer("event", 0, 1)]

    record = wait

    def general(self, kind):
        """As a CUgraphNodeParams."""
        made = kind == "empty" or getattr(self, kind)()
        fields = {
            "kernel": lambda: {"kernel": made},
            "copy": lambda: {"memcpy": {"copyParams": made, "copyCtx": self.c.context}},
            "fill": lambda: {"memset": made | {"ctx": self.c.context}},
            "host": lambda: {"host": made},
            "words": lambda: {"memOp": made},
            "child": lambda: {"graph": {"graph": made}},
            "wait": lambda: {"eventWait": {"event": made}},
            "record": lambda: {"eventRecord": {"event": made}},
            "empty": dict,
        }[kind]()
        return [{"type": TYPES[kind], **fields}]

    def particular(self, kind):
        made = getattr(self, kind)()
        return [made] if isinstance(made, dict) else made

    def described(self, kind, read):
        """What a function that reads a node has given, without addresses."""

        def offset(address):
            places = {"out": self.out.address, "source": self.source.address, "pinned": self.pinned.address}
            return next(
                (
                    f"{name}+{address - start}"
                    for name, start in places.items()
                    if address and 0 <= address - start < 128
                ),
                bool(address),
            )

        if kind == "kernel":
            address, value = (ctypes.c_void_p * 2).from_address(read.kernelParams)
            arguments = offset(ctypes.c_uint64.from_address(address).value), ctypes.c_uint32.from_address(value).value
            return [
                position([kernel(self.c, "add"), kernel(self.c, "store")], read.func),
                read.gridDimX,
                read.blockDimZ,
                *arguments,
                bool(read.extra),
            ]
        if kind == "copy":
            ends = [
                [getattr(read, end + name) for name in ("MemoryType", "XInBytes", "Pitch", "Height")]
                + [offset(getattr(read, end + name)) for name in ("Host", "Device")]
                for end in ("src", "dst")
            ]
            return [*ends, read.WidthInBytes, read.Height, read.Depth]
        if kind == "fill":
            return [offset(read.dst), read.pitch, read.value, read.elementSize, read.width, read.height]
        if kind == "host":
            return [
                position([ctypes.cast(each, ctypes.c_void_p).value for each in HOST_FUNCTIONS], read.fn),
                read.userData,
            ]
        if kind == "words":
            operations = (type(self.c.struct("CUstreamBatchMemOpParams")) * read.count).from_address(read.paramArray)
            rows = [
                [6, each.memoryBarrier.flags]
                if each.operation == 6
                else [each.operation, offset(each.writeValue.address), each.writeValue.value, each.writeValue.flags]
                for each in operations
            ]
            return [position([self.c.context], read.ctx), read.flags, rows]
        return len(nodes_of(self.c, read)) if kind == "child" else position(self.events, read)


# By kind of node: the functions that add, read, set and update one.
FUNCTIONS = {
    kind: (
        f"cuGraphAdd{word}Node{version}",
        f"cuGraph{word}NodeGet{what}{version}",
        f"cuGraph{word}NodeSet{what}{version}",
        f"cuGraphExec{word}NodeSet{what}{version}",
    )
    for kind, word, what, version in [
        ("kernel", "Kernel", "Params", "_v2"),
        ("kernel1", "Kernel", "Params", ""),
        ("copy", "Memcpy", "Params", ""),
        ("fill", "Memset", "Params", ""),
        ("host", "Host", "Params", ""),
        ("words", "BatchMemOp", "Params", ""),
        ("wait", "EventWait", "Event", ""),
        ("record", "EventRecord", "Event", ""),
    ]
}
FUNCTIONS["child"] = (
    "cuGraphAddChildGraphNode",
    "cuGraphChildGraphNodeGetGraph",
    None,
    "cuGraphExecChildGraphNodeSetParams",
)
KINDS = [*FUNCTIONS, "copy", "copy", "fill", "fill"]


def context_for(c, kind):
    return [c.context] * (kind in ("copy", "fill"))


def add_node(c, work, graph, family_of_calls):
    kind, way = (
        family_of_calls.rstrip("1"),
        c.pick("adding", ["particular", "particular", "cuGraphAddNode", "cuGraphAddNode_v2"]),
    )
    if way == "particular":
        return c[FUNCTIONS[family_of_calls][0]](OUT, graph, None, 0, work.particular(kind), *context_for(c, kind))
    return c[way](OUT, graph, None, *[None] * way.endswith("_v2"), 0, work.general(kind))


def read_node(c, name, node):
    if name != "cuGraphMemsetNodeGetParams":
        return c[name](node, OUT)
    read = c.struct("CUDA_MEMSET_NODE_PARAMS")  # OUT would give only its field `value`.
    c[name](node, read)
    return read


@family(cases=260)
def parameters(c):
    calls, work, graph = c.each("kind", KINDS), Work(c), new_graph(c)
    kind, (_, get, change, _) = calls.rstrip("1"), FUNCTIONS[calls]
    node = add_node(c, work, graph, calls)
    c.value("type", c.cuGraphNodeGetType(node, OUT))
    c.value("read", work.described(kind, read_node(c, get, node)))
    c.attempt[FUNCTIONS[c.pick("other", FUNCTIONS)][1]](node, OUT)
    if change and c.chance("particular"):
        c.attempt[change](node, work.particular(kind))
    else:
        c.attempt.cuGraphNodeSetParams(node, work.general(c.pick("set", [kind] * 6 + ["empty", "host"])))
    c.value("read", work.described(kind, read_node(c, get, node)))
    run_graph(c, graph)
    c.same("out", work.out)


@family(cases=390)
def changes(c):
    """New parameters for one node of an executable graph."""
    calls, work, graph = c.each("kind", KINDS), Work(c), new_graph(c)
    kind, way = calls.rstrip("1"), c.each("way", ["particular", "general", "update"])
    node = add_node(c, work, graph, calls)
    executable = instantiate(c, graph)
    if c.chance("disabled", 0.15):
        c.attempt.cuGraphNodeSetEnabled(executable, node, 0)
    if way == "particular":
        c.attempt[FUNCTIONS[calls][3]](executable, node, work.particular(kind), *context_for(c, kind))
    elif way == "general":
        c.attempt.cuGraphExecNodeSetParams(executable, node, work.general(c.pick("set", [kind] * 9 + ["empty"])))
    else:
        fresh = new_graph(c)
        twin = add_node(c, work, fresh, c.pick("fresh", [calls] * 7 + ["host"]))
        _, info = c.attempt.cuGraphExecUpdate_v2(executable, fresh, OUT)
        c.value("result", [info.result, position([twin], info.errorNode)])
    c.value("enabled", c.attempt.cuGraphNodeGetEnabled(executable, node, OUT))
    c.cuGraphLaunch(executable, None)
    c.same("out", work.out)


def build(c, dependencies, order, out, value):
    """Creates the nodes in some order, and then each node's edges. Node i adds value + i to slot i."""
    graph, nodes = new_graph(c), [None] * len(order)
    for i in order:
        nodes[i] = must(c.quiet.cuGraphAddKernelNode_v2(OUT, graph, None, 0, [launching(c, out + i, value + int(i))]))
    for i in order:
        for j in dependencies[i]:
            must(c.quiet.cuGraphAddDependencies(graph, [nodes[j]], [nodes[i]], 1))
    return graph, nodes


@family(cases=300)
def pairing(c):
    """Which nodes an update pairs, when the same shape is built in another order or the shape differs a little."""
    count, out = c.integer("count", 2, 5), slots(c, 8)
    before = c.note(
        "before", [c.permutation("edges", i)[: c.pick("fan", [0, 1, 1, 2, 2])].tolist() for i in range(count)]
    )
    change, after = (
        c.each("change", ["none", "none", "none", "reverse", "rewire", "grow"]),
        [list(each) for each in before],
    )
    victim = c.integer("victim", 1, count - 1)
    if change == "reverse":
        after[victim].reverse()
    elif change == "rewire":
        after[victim] = c.permutation("rewired", victim)[: c.integer("refan", 0, 2)].tolist()
    elif change == "grow":
        after.append([victim][: c.integer("refan", 0, 1)])
    c.note("after", after)
    old, old_nodes = build(c, before, c.note("oldOrder", c.permutation("old", count).tolist()), out, 10)
    new, new_nodes = build(c, after, c.note("newOrder", c.permutation("new", len(after)).tolist()), out, 20)
    executable = instantiate(c, old)
    if c.chance("legacy", 0.1):
        status, culprit, result = c.attempt.cuGraphExecUpdate(executable, new, OUT, OUT)
        c.value("result", [result, position(new_nodes, culprit)])
    else:
        status, info = c.attempt.cuGraphExecUpdate_v2(executable, new, OUT)
        c.value("result", [info.result, position(new_nodes, info.errorNode), position(new_nodes, info.errorFromNode)])
    partners = []
    for node in old_nodes:
        must(c.quiet.cuGraphNodeSetEnabled(executable, node, 0))
        must(c.quiet.cuMemsetD32_v2(out, 0, 8))
        must(c.quiet.cuGraphLaunch(executable, None))
        partners.append(c.read(out)[:count].tolist().index(0))
        must(c.quiet.cuGraphNodeSetEnabled(executable, node, 1))
    c.value("partners", partners)
    c.same("out", out)


@family(cases=12)
def parameters_stay_in_place(c):
    """Programs read a node's parameters once, and change and set them before each launch."""
    graph, out = new_graph(c), slots(c)
    node = add_kernel(c, graph, [], out + 0, 3)
    executable, read = instantiate(c, graph), c.cuGraphKernelNodeGetParams_v2(node, OUT)
    writes = c.each("writes", [False, True])
    for blocks in range(2, 2 + c.integer("rounds", 1, 4)):
        read.gridDimX = blocks
        if writes:
            ctypes.c_uint32.from_address((ctypes.c_void_p * 2).from_address(read.kernelParams)[1]).value = blocks
        c.cuGraphKernelNodeSetParams_v2(node, read)
        c.cuGraphExecUpdate_v2(executable, graph, OUT)
        c.cuGraphLaunch(executable, None)
    c.same("out", out)


@family(cases=68)
def kernel_attributes(c):
    attribute, graph, out = c.each("attribute", range(17)), new_graph(c), slots(c)
    nodes = [add_kernel(c, graph, [], out + i, 1) for i in range(2)]

    def read(node):
        value = np.zeros(16, "i4")
        return c.attempt.cuGraphKernelNodeGetAttribute(node, attribute, value) or value[:3]

    c.value("at first", read(nodes[0]))
    executable = instantiate(c, graph, c.pick("flags", [0, 8]))
    # The others hold addresses or handles, or ask for clusters.
    if attribute not in (1, 4, 7, 11, 12, 13):
        c.attempt.cuGraphKernelNodeSetAttribute(
            nodes[0],
            attribute,
            np.array([c.each("value", [1, 1, 0, 0] if attribute == 2 else [1, -1, 0, 200])] + [0] * 15, "i4"),
        )
    c.attempt.cuGraphKernelNodeCopyAttributes(nodes[1], nodes[0])
    c.cuGraphKernelNodeSetParams_v2(nodes[0], [launching(c, out + 0, 2)])
    c.value("afterwards", [read(node) for node in nodes])
    c.value("result", c.attempt.cuGraphExecUpdate_v2(executable, graph, OUT)[1].result)


@family(cases=68)
def instantiation(c):
    graph, out = new_graph(c), slots(c)
    name = c.each(
        "function",
        [
            "cuGraphInstantiateWithFlags",
            "cuGraphInstantiateWithParams",
            "cuGraphInstantiateWithParams",
            "cuGraphInstantiate_v2",
            "cuGraphInstantiate",
        ],
    )
    content, flags, stream = (
        c.pick("content", ["kernel", "kernel", "nothing", "host"]),
        c.pick("flags", [0, 1, 2, 4, 8, 5, 9, 6, 16]),
        new_stream(c),
    )
    if content == "kernel":
        add_kernel(c, graph, [], out + 0, 1)
    elif content == "host":
        c.cuGraphAddHostNode(OUT, graph, None, 0, [{"fn": HOST_FUNCTIONS[0]}])
    if name.endswith("Params"):
        parameters = c.struct("CUDA_GRAPH_INSTANTIATE_PARAMS", flags=flags, hUploadStream=stream, result_out=77)
        status, executable = c.attempt[name](OUT, graph, parameters)
        c.value("result", [parameters.result_out, bool(parameters.hErrNode_out)])
        if status:
            return
    else:
        executable = c[name](OUT, graph, *([flags] if name.endswith("Flags") else [None, None, 0]))
    c.value("flags", c.cuGraphExecGetFlags(executable, OUT))
    c.cuGraphUpload(executable, stream)
    c.cuGraphLaunch(executable, stream)
    c.cuGraphExecDestroy(executable)
    c.same("out", out)
    c.attempt.cuGraphCreate(OUT, 1)
    with tempfile.NamedTemporaryFile() as file:
        c.cuGraphDebugDotPrint(graph, file.name.encode(), c.pick("detail", [0, 1, 4]))
        c.holds("dot", Path(file.name).read_text().startswith("digraph dot {"))


@family(cases=150)
def memory_nodes(c):
    graph, out, size = new_graph(c), slots(c), c.pick("size", [4, 1000, 1000, 70000, 70000, 0])
    pool = {
        "allocType": 1,
        "location": LOCATIONS[c.pick("location", ["device"] * 12 + ["missing", "none"])],
        "handleTypes": c.pick("handles", [0] * 12 + [1]),
    }
    access = c.struct("CUmemAccessDesc", location=DEVICE, flags=c.pick("access", [3, 3, 3, 1, 0]))
    given = c.struct(
        "CUDA_MEM_ALLOC_NODE_PARAMS",
        poolProps=pool,
        bytesize=size,
        accessDescs=access,
        accessDescCount=c.pick("accesses", [0, 0, 1]),
    )
    allocating = c.cuGraphAddMemAllocNode(OUT, graph, None, 0, given)
    read = c.cuGraphMemAllocNodeGetParams(allocating, OUT)
    c.value(
        "read",
        [
            read.bytesize,
            read.accessDescCount,
            read.dptr == given.dptr,
            read.poolProps.allocType,
            read.poolProps.location.type,
        ],
    )
    last = c.cuGraphAddMemsetNode(
        OUT,
        graph,
        [allocating],
        1,
        [{"dst": given.dptr, "value": 7, "elementSize": 4, "width": 1, "height": 1}],
        c.context,
    )
    copy = {
        "srcMemoryType": 2,
        "srcDevice": given.dptr,
        "dstMemoryType": 2,
        "dstDevice": out,
        "WidthInBytes": 4,
        "Height": 1,
        "Depth": 1,
    }
    last = c.cuGraphAddMemcpyNode(OUT, graph, [last], 1, [copy], c.context)
    c.defer(c.quiet.cuMemFree_v2, given.dptr)
    c.defer(c.quiet.cuCtxSynchronize)
    other = new_graph(c)
    for _ in range(2):
        freer = c.pick("freer", ["same", "other", "none", "none"])
        if freer != "none":
            status, freeing = c.attempt.cuGraphAddMemFreeNode(
                OUT, *((graph, [last], 1) if freer == "same" else (other, None, 0)), given.dptr
            )
            c.value("freed", status or c.cuGraphMemFreeNodeGetParams(freeing, OUT) == given.dptr)
    c.attempt.cuGraphAddChildGraphNode(OUT, new_graph(c), None, 0, graph)
    executable = instantiate(c, graph, c.pick("flags", [0, 1]))
    c.cuGraphLaunch(executable, None)
    then = c.pick("then", ["again", "cuMemFree_v2", "cuMemFreeAsync", "other", "update"])
    if then == "other":
        c.attempt.cuGraphLaunch(instantiate(c, other), None)
    elif then == "update":
        c.value("result", c.attempt.cuGraphExecUpdate_v2(executable, graph, OUT)[1].result)
    elif then != "again":
        c.attempt[then](given.dptr, *[None] * then.endswith("Async"))
    c.attempt.cuGraphLaunch(executable, None)
    c.same("out", out)
    c.attempt.cuDeviceGetGraphMemAttribute(0, c.integer("asked", 0, 4), np.zeros(1, "u8"))
    c.attempt.cuDeviceSetGraphMemAttribute(0, c.integer("reset", 0, 3), np.uint64(c.pick("to", [0, 0, 1])))
    c.cuDeviceGraphMemTrim(0)


@family(cases=90)
def conditions(c):
    graph, out, kind = new_graph(c), slots(c), c.each("type", [0, 1, 2])
    # A loop whose body does not clear the condition must never be entered.
    value, bodies = 0 if kind == 1 else c.pick("value", [0, 1, 2, 9]), c.pick("bodies", [1, 1, 2, 2, 3, 0])
    handle = c.cuGraphConditionalHandleCreate(OUT, graph, c.context, value, c.pick("flags", [1] * 9 + [2]))
    conditional = {"handle": handle, "type": kind, "size": bodies, "ctx": c.context}
    parameters = c.struct("CUgraphNodeParams", type=13, conditional=conditional)
    c.cuGraphAddNode_v2(OUT, graph, None, None, 0, parameters)
    for i, body in enumerate((ctypes.c_void_p * bodies).from_address(parameters.conditional.phGraph_out)):
        add_kernel(c, body, [], out + i, i + 1)
    extra = c.pick("extra", ["none", "none", "none", "again", "unused", "clone", "nest", "twice"])
    if extra == "again":
        c.attempt.cuGraphAddNode_v2(OUT, graph, None, None, 0, [{"type": 13, "conditional": conditional}])
        return
    if extra == "unused":
        c.cuGraphConditionalHandleCreate(OUT, graph, c.context, 0, 0)
    elif extra == "clone":
        c.attempt.cuGraphClone(OUT, graph)
    elif extra == "nest":
        c.attempt.cuGraphAddChildGraphNode(OUT, new_graph(c), None, 0, graph)
    elif extra == "twice":
        instantiate(c, graph)
    run_graph(c, graph)
    c.same("out", out)


@family(cases=40)
def user_objects(c):
    graph, held = new_graph(c), c.pick("count", [5, 5, 5, 5, 0])
    item = c.cuUserObjectCreate(OUT, None, HOST_FUNCTIONS[0], held, c.pick("flags", [1, 1, 1, 1, 0, 3]))
    c.attempt.cuUserObjectRetain(item, c.pick("retained", [1, 2, 0, 1 << 31]))
    c.attempt.cuGraphRetainUserObject(graph, item, c.pick("given", [1, 2, 2, 0]), c.pick("move", [0, 1, 1, 2]))
    c.attempt.cuGraphReleaseUserObject(graph, item, c.pick("taken", [1, 1, 2, 3, 0]))
    c.attempt.cuUserObjectRelease(item, c.pick("released", [1, 2, 0]))


def capture_info(c, stream, nodes):
    """The state of a capture, by any version of the function."""
    version = c.pick("info", ["", "_v2", "_v3", "_v3"])
    status, state, _, *rest = c.attempt[f"cuStreamGetCaptureInfo{version}"](
        stream, *[OUT] * {"": 2, "_v2": 5, "_v3": 6}[version]
    )
    if status or state != 1 or not rest:
        return [status, state * (status == 0)]
    graph, pointer, count = rest[0], rest[1], rest[-1]
    nodes[:] = nodes_of(c, graph)
    return [position(nodes, node) for node in (ctypes.c_void_p * count).from_address(pointer)] if count else []


def captured_step(c, step, stream, other, out, source, nodes):
    slot = out + c.integer("slot", 0, 15)
    if step == "launch":
        launch(c, stream, slot, 1)
    elif step == "fill":
        c.attempt.cuMemsetD32Async(source + 8, 5, c.pick("count", [1, 1, 0]), stream)
    elif step == "copy":
        c.attempt.cuMemcpyAsync(source + 4, source + 0, c.pick("size", [4, 4, 0]), stream)
    elif step == "host":
        c.attempt.cuLaunchHostFunc(stream, HOST_FUNCTIONS[0], None)
    elif step == "word":
        c.attempt.cuStreamWriteValue32_v2(stream, source + 9, 3, 0)
    elif step == "external":
        c.attempt.cuEventRecordWithFlags(new_event(c), stream, 1)
    elif step == "allocate":
        if c.quiet.cuStreamIsCapturing(stream, OUT) == (0, 1):
            c.cuMemFreeAsync(c.cuMemAllocAsync(OUT, 64, stream), stream)
    elif step == "hand over":
        event = new_event(c)
        c.attempt.cuEventRecord(event, stream)
        c.attempt.cuStreamWaitEvent(other, event, 0)
    elif step == "depend":
        number, version = c.integer("node", 0, 99), c.pick("version", ["", "_v2"])
        chosen = [nodes[number % len(nodes)]] if nodes else []
        c.attempt[f"cuStreamUpdateCaptureDependencies{version}"](
            stream, chosen or None, *[None] * bool(version), len(chosen), c.pick("replace", [0, 0, 1])
        )


@family(cases=250)
def capture(c):
    """Random work in two streams, and the graph that it makes."""
    streams, out, source, nodes = [new_stream(c), new_stream(c)], slots(c), slots(c), []
    kernel(c, "add")
    c.sync()
    begin = c.each(
        "begin",
        ["cuStreamBeginCapture_v2", "cuStreamBeginCapture_v2", "cuStreamBeginCapture", "cuStreamBeginCaptureToGraph"],
    )
    given = None
    if begin.endswith("Graph"):
        given = new_graph(c)
        first = [add_kernel(c, given, [], out + 0, 100)][: c.integer("after", 0, 1)]
        c[begin](streams[0], given, first or None, None, len(first), c.integer("mode", 0, 2))
    else:
        c[begin](streams[0], *[c.integer("mode", 0, 2)] * begin.endswith("_v2"))
    steps = [
        "launch",
        "launch",
        "launch",
        "fill",
        "copy",
        "host",
        "word",
        "external",
        "allocate",
        "hand over",
        "hand over",
        "hand over",
        "depend",
    ]
    for _ in range(c.integer("steps", 1, 7)):
        which = c.pick("stream", [0, 0, 1])
        captured_step(c, c.pick("step", steps), streams[which], streams[1 - which], out, source, nodes)
        c.value("info", capture_info(c, streams[which], nodes))
    if c.chance("join", 0.8) and c.cuStreamIsCapturing(streams[1], OUT):
        event = new_event(c)
        c.attempt.cuEventRecord(event, streams[1])
        c.attempt.cuStreamWaitEvent(streams[0], event, 0)
    graph = c.cuStreamEndCapture(streams[0], OUT)
    if not given:
        c.defer(c.quiet.cuGraphDestroy, graph)
    nodes = nodes_of(c, graph)
    c.value("types", [c.cuGraphNodeGetType(node, OUT) for node in nodes])
    c.value("edges", listed(c, "cuGraphGetEdges", graph, nodes, arrays=2))
    c.sync()
    run_graph(c, graph)
    c.same("out", out)


def disturbances(c, stream):
    """Calls that a capture may forbid, with all that they need made beforehand."""
    out, host, managed, event = slots(c), np.zeros(4096, "u1"), Memory(c, "managed", 64), new_event(c)
    idle, spare, executable = new_stream(c), must(c.quiet.cuMemAlloc_v2(OUT, 64)), instantiate(c, new_graph(c))
    pooled, array = must(c.quiet.cuMemAllocAsync(OUT, 64, None)), {"Width": 4, "Format": 1, "NumChannels": 1}
    c.defer(c.quiet.cuMemFree_v2, pooled)
    c.defer(c.quiet.cuMemHostUnregister, host)
    c.sync()
    return {
        "cuMemAlloc_v2": (OUT, 64),
        "cuMemFree_v2": (spare,),
        "cuMemAllocHost_v2": (OUT, 64),
        "cuMemAllocManaged": (OUT, 64, 1),
        "cuMemHostRegister_v2": (host, 64, 0),
        "cuArrayCreate_v2": (OUT, [array]),
        "cuMemGetInfo_v2": (OUT, OUT),
        "cuMemAllocAsync": (OUT, 64, idle),
        "cuMemFreeAsync": (pooled, stream),
        "cuMemcpy": (out + 1, out + 0, 4),
        "cuMemcpyDtoH_v2": (host, out, 4),
        "cuMemsetD8_v2": (out, 0, 4),
        "cuMemsetD8Async": (out, 0, 4, None),
        "cuMemcpyHtoDAsync_v2": (out, host, 4, stream),
        "cuMemcpyDtoHAsync_v2": (host, out, 4, stream),
        "cuMemcpyAsync": (host, out + 0, 4, idle),
        "cuMemPrefetchAsync": (managed.address, 64, 0, stream),
        "cuMemAdvise": (managed.address, 64, 1, 0),
        "cuStreamAttachMemAsync": (stream, managed.address, 0, 4),
        "cuStreamSynchronize": (idle,),
        "cuStreamQuery": (stream,),
        "cuEventSynchronize": (event,),
        "cuEventQuery": (event,),
        "cuCtxSynchronize": (),
        "cuGraphLaunch": (executable, stream),
        "cuGraphUpload": (executable, stream),
        "cuStreamBeginCapture_v2": (stream, 0),
        "cuStreamWaitEvent": (stream, event, 0),
        "cuMemcpyBatchAsync_v2": ([out + 1], [out + 0], [4], 1, [{"srcAccessOrder": 1}], [0], 1, stream),
        "cuMemDiscardBatchAsync": ([managed.address], [64], 1, 0, stream),
    }


@family(cases=180)
def capture_rules(c):
    stream = new_stream(c, c.pick("flags", [1, 1, 0]))
    calls = disturbances(c, stream)
    name, mode = c.each("call", calls), np.array([c.pick("thread", [0, 0, 1, 2])], "i4")
    c.cuThreadExchangeStreamCaptureMode(mode)
    c.defer(c.quiet.cuThreadExchangeStreamCaptureMode, mode)
    c.cuStreamBeginCapture_v2(stream, c.each("mode", [0, 1, 2]))
    c.attempt[name](*calls[name])
    c.value("state", c.quiet.cuStreamIsCapturing(stream, OUT))
    graph = c.cuStreamEndCapture(stream, OUT)
    c.value("types", [c.cuGraphNodeGetType(node, OUT) for node in nodes_of(c, graph)])
    c.cuGraphDestroy(graph)
