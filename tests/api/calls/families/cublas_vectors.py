"""cuBLAS's level 1."""

from oracle import family

from ._dense import Problem, real_of

ANY_STEP = (1, 1, 1, 2, 3, -1, -2, 0)


def start(c, pattern, **options):
    """The Ex forms get a type for their vectors, and the type in which they compute."""
    p = Problem(c, pattern, **options)
    if p.has("Ex"):
        p.type = c.pick("type", ["R_16F", "R_16BF", "R_32F", "R_64F", "C_32F", "C_64F"])
    p.wide = "R_32F" if "16" in p.type else p.type
    p["executiontype"] = f"CUDA_{p.wide}"
    p.choose_pointer_mode()
    p.size("n")
    return p


@family(cases=100)
def axpy(c):
    p = start(c, "[SDCZ]axpy_v2|AxpyEx")
    p.vector("x", p["n"], steps=ANY_STEP, unread=p.factor("alpha", p.wide) == 0)
    p.vector("y", p["n"])
    p.check("y")


@family(cases=112)
def scal(c):
    p = start(c, "([SDCZ]|Cs|Zd)scal_v2|ScalEx")
    p.factor("alpha", real_of(p.wide) if p.has("Csscal|Zdscal") else p.wide)
    p.vector("x", p["n"], steps=ANY_STEP)
    p.check("x", signed_zeros=p.type.startswith("R"), any_nonfinite=p.has("[CZ]scal|Ex") and p.type.startswith("C"))


@family(cases=100)
def move(c):
    """Every pattern of bits survives a copy or a swap."""
    p = start(c, "[SDCZ](copy|swap)_v2|(Copy|Swap)Ex")
    for name in "xy":
        p.vector(name, p["n"], steps=ANY_STEP if name == "x" and p.has("opy") else (1, 1, 2, -1))
        old = p.buffers[name].initial
        bits = c.values(f"bits_{name}", "u1", old.nbytes, 0, 255, edges=0.5, edge_values=[0x7C, 0x7F, 0xFF, 0x80, 1])
        p[name] = p.buffers[name] = c.device(bits)
    p.check("x", "y", exactly=True)


@family(cases=96)
def dot(c):
    p = start(c, "[SD]dot_v2|[CZ]dot[uc]_v2|Dotc?Ex")
    if c.chance("long", 0.05):
        p["n"], p.edges = 9000, 0
    p.vector("x", p["n"], steps=ANY_STEP)
    p.vector("y", p["n"], steps=ANY_STEP)
    p.scalars("result", 77)
    p.check("result")


@family(cases=140)
def measure(c):
    p = start(c, "(S|D|Sc|Dz)(nrm2|asum)_v2|(Nrm2|Asum)Ex")
    scale = c.pick("scale", [1, 1, 2.0**100, 2.0**-100]) if "16" not in p.type else 1
    span = p["n"] * max(abs(p.choose("incx", ANY_STEP)), 1)
    values = p.numbers("x", (1, span, 1))
    p.operand("x", (values.view("f8") * scale).view(values.dtype))
    p.scalars("result", 77, real_of(p.type))
    if p.has("Nrm2Ex") and c.chance("real_execution"):
        p["executiontype"] = f"CUDA_{real_of(p.wide)}"
    p.check("result", scale=scale, any_nonfinite=False)


@family(cases=160)
def extreme(c):
    p = start(c, "I[sdcz]am(ax|in)_v2|Iam(ax|in)Ex")
    p.edges *= 3
    p.vector("x", p["n"], steps=ANY_STEP)
    p.scalars("result", -77, "R_64I" if p.has("_64") else "R_32I")
    p.check("result", exactly=True)


@family(cases=100)
def rot(c):
    p = start(c, "([SDCZ]|Cs|Zd)rot_v2|RotEx")
    p.vector("x", p["n"])
    p.vector("y", p["n"])
    is_real = p.has("Csrot|Zdrot") or (p.has("Ex") and c.chance("real_sine"))
    p.factor("c", real_of(p.type))
    p.factor("s", real_of(p.type) if is_real else p.type)
    p["cstype"] = p["stype"]
    p.check("x", "y")


@family(cases=60)
def rotm(c):
    p = start(c, "[SD]rotm_v2|RotmEx")
    p.vector("x", p["n"])
    p.vector("y", p["n"])
    p.scalars("param", [c.pick("flag", [-2, -1, 0, 1]), *c.values("h", "f8", 4)])
    p.check("x", "y")


@family(cases=60)
def rotg(c):
    p = start(c, "[SDCZ]rotg_v2", edges=False)
    for name in "ab":
        p.factor(name)
    p.scalars("c", 77, real_of(p.type))
    p.scalars("s", 77)
    p.check("a", "b", "c", "s", scale=1)


@family(cases=60)
def rotmg(c):
    p = start(c, "[SD]rotmg_v2", edges=False)
    for name in ("d1", "d2"):
        p.scalars(name, c.pick(name, [0, 0.5, 1, 2, 3, -1, 2.0**-30, 2.0**30]))
    p.factor("x1")
    p.factor("y1")
    p.scalars("param", [77] * 5)
    p.check("d1", "d2", "x1", "param", scale=1e-12)


@family(cases=96)
def transfer(c):
    p = Problem(c, "[SG]et(Vector|Matrix)(Async)?")
    rows, columns = p.size("rows"), p.size("cols")
    size = p.choose("elemsize", [1, 3, 4, 16])
    leading = [c.pick(name, [0, 1, 2]) + (1 if p.has("Vector") else rows) for name in ("from", "to")]
    source, target = (c.values(f"memory{i}", "u1", (leading[i] + 1) * (columns + 1) * size, 0, 3) for i in (0, 1))
    source, target = (c.device(source), target) if p.has("^Get") else (source, c.device(target))
    p.update(n=columns, stream=None, a=source, b=target, lda=leading[0], ldb=leading[1])
    p.update(x=source, y=target, incx=leading[0], incy=leading[1])
    p.update(hostptr=target, deviceptr=source) if p.has("^Get") else p.update(hostptr=source, deviceptr=target)
    p.call()
    c.sync()
    c.same("target", target)
