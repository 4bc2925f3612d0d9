"""What the checker assumes of JAX. If a release changes any of it, a test here fails."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from jaxreg.gradcheck import jaxprs, source, staging
from jaxreg.gradcheck.interpreter import Interpreter
from jaxreg.gradcheck.precision import EPS, InDouble, coarsest_eps
from jaxreg.gradcheck.suspects import is_removable, is_solver
from tests.gradcheck.cases import with_jvp, with_vjp
from tests.gradcheck.lines import line_of

V = np.float32([0.3, 1.2, 0.7])
MATRIX = np.float32([[2, 1, 0], [0, 3, 1], [1, 0, 4]])


def steps_named(name, function):
    return [step for step in jaxprs.steps(jax.make_jaxpr(function)(V)) if jaxprs.name(step) == name]


def countdown(x):
    return lax.while_loop(lambda c: c < V.sum() * x, lambda c: jnp.sin(c) + c + x * x, 0 * x)


CONTAINERS = {
    "jit": jax.jit(lambda x: jnp.sin(x) * V),
    "remat2": jax.checkpoint(lambda x: jnp.sin(x)),
    "scan": lambda x: lax.scan(lambda c, k: (jnp.sin(c * k + x), c), x, V, reverse=True)[1],
    "while": jax.vmap(countdown),
    "cond": lambda x: lax.switch(jnp.argmax(x), [jnp.cos, jnp.sin, jnp.tanh], x),
    "custom_jvp_call": with_jvp(jnp.sin, jnp.cos),
    "custom_vjp_call": with_vjp(jnp.sin, jnp.cos),
    "custom_linear_solve": lambda x: lax.custom_linear_solve(
        lambda v: x * v, V, lambda _, b: b / jnp.sin(x), lambda _, b: b * V
    ),
    "platform_index": lambda x: lax.platform_dependent(x, tpu=jnp.cos, default=jnp.sin),
}


@pytest.mark.parametrize(("name", "function"), CONTAINERS.items(), ids=CONTAINERS)
def test_the_interpreter_reaches_inside_and_computes_the_same(name, function):
    seen = []

    class Watching(Interpreter):
        def apply(self, step, inputs):
            seen.append(step)
            return super().apply(step, inputs)

    program = jax.make_jaxpr(function)(V)
    assert name in jaxprs.primitives(program)
    [result] = jax.jit(lambda x: Watching().run(program, [x]))(V)
    np.testing.assert_allclose(result, function(V), rtol=1e-6)
    assert "sin" in map(jaxprs.name, seen) and set(seen) <= set(jaxprs.steps(program))


@pytest.mark.parametrize(
    "function",
    [
        *CONTAINERS.values(),
        lambda x: jnp.linalg.solve(jnp.diag(x) + MATRIX, x),
        lambda x: jnp.asarray(x).at[np.array([0, 0])].add(x[1:] / 3),
        lambda x: lax.reduce(x, np.float32(1), lambda a, b: a * b + b, (0,)),
        jax.grad(
            jax.checkpoint(lambda x: jnp.sin(x @ MATRIX).sum(), policy=jax.checkpoint_policies.dots_saveable)
        ),
    ],
)
def test_a_float32_program_runs_wholly_in_float64(function):
    program = jax.make_jaxpr(function)(V)
    with jax.enable_x64(True):
        widened = jax.make_jaxpr(lambda x: InDouble().run(program, [x]))(V.astype(float))
        [result] = jax.core.eval_jaxpr(widened.jaxpr, widened.consts, V.astype(float))
    computed = [step[-1] for step in jaxprs.steps(widened) if jaxprs.name(step) != "device_put"]
    assert coarsest_eps(var.aval.dtype for eqn in computed for var in eqn.outvars) == EPS
    assert "reduce_precision" not in jaxprs.primitives(widened)
    np.testing.assert_allclose(np.asarray(result), function(V), rtol=1e-4)


def test_the_names_that_are_looked_for_are_still_used():
    def foreign(x):
        return jax.pure_callback(np.sin, jax.ShapeDtypeStruct(x.shape, x.dtype), x)

    assert steps_named("stop_gradient", lax.stop_gradient)
    assert steps_named("random_bits", lambda x: x * jax.random.normal(jax.random.key(0), x.shape))
    assert steps_named("custom_lin", lambda x: jax.jvp(with_vjp(jnp.sin, jnp.cos), (x,), (x,)))
    [opaque] = steps_named("custom_vjp_call", with_vjp(foreign, jnp.cos))
    [solver] = steps_named("custom_vjp_call", lambda x: with_vjp(countdown, jnp.cos)(x[0]))
    assert not is_removable(opaque) and not is_solver(opaque) and is_solver(solver)


def test_operations_that_only_move_values_are_listed_as_exact():
    def shuffle(x):
        first, rest = jnp.split(jnp.sort(x)[::-1], [1])
        padded = jnp.pad(jnp.stack([rest, -rest]).T.reshape(-1), 1)
        return jnp.maximum(jnp.tile(padded, 2).at[0].set(first.squeeze()).max(), abs(x))

    program = jax.make_jaxpr(shuffle)(V)
    moves = {
        jaxprs.name(s) for s in jaxprs.steps(program) if any(v.aval.dtype == V.dtype for v in s[-1].outvars)
    }
    assert moves - jaxprs.EXACT <= {"jit", "convert_element_type"}


def test_a_cached_trace_does_not_carry_the_line_that_first_called_it():
    def earlier(x):
        return jnp.linalg.norm(x)

    def later(x):
        return jnp.linalg.norm(x)  # here

    jax.make_jaxpr(earlier)(V)
    [step] = steps_named("sqrt", later)
    assert source.source_of(step) == line_of(later) + "later"
    assert source.operation_of(step) == "sqrt in norm"


def test_a_rule_says_where_it_is_written_and_what_it_closes_over():
    def rule(primals, tangents):  # here
        return primals[0], tangents[0]

    def fun(x):
        scaled = jax.custom_jvp(lambda v: v * x)
        scaled.defjvp(rule)
        return scaled(jnp.sin(x))

    [step] = steps_named("custom_jvp_call", fun)
    assert line_of(rule) + "rule" in source.operation_of(step)
    assert jaxprs.closed_over(step[-1]) == 1


def test_a_derived_equation_keeps_the_lineage_of_its_origin():
    program = jax.make_jaxpr(lambda x: jnp.sin(jnp.sqrt(x)).sum())(V)
    derived = jax.make_jaxpr(jax.grad(lambda x: jax.core.eval_jaxpr(program.jaxpr, [], x)[0]))(V)
    origins = {jaxprs.lineage(eqn): eqn.primitive.name for eqn in program.eqns}
    found = {eqn.primitive.name: origins.get(jaxprs.lineage(eqn)) for eqn in derived.eqns}
    assert (found["cos"], found["div"]) == ("sin", "sqrt")


def test_only_the_users_rules_are_suspects():
    def of_jax(x):
        return jax.nn.relu(x) + jax.nn.softmax(x) + jax.nn.logsumexp(x) + jnp.linalg.solve(MATRIX, x)

    def of_user(x):
        return with_jvp(jnp.sin, jnp.cos)(x) + jax.vmap(lax.stop_gradient)(x) + with_vjp(jnp.sin, jnp.cos)(x)

    for function, count in ((of_jax, 0), (of_user, 3)):
        assert sum(map(source.is_suspect, jaxprs.steps(jax.make_jaxpr(function)(V)))) == count


def test_programs_that_differ_only_deep_inside_do_not_share_an_executable():
    stage = staging.Stage(x64=False, in_double=False)
    for inner in (
        lambda x: x * 2,
        lambda x: x * 3,
        lambda x: x**2,
        lambda x: x**3,
        lambda x: x * V,
        lambda x: x * V[::-1],
    ):
        function = with_vjp(jax.jit(inner), jnp.cos)
        np.testing.assert_allclose(stage.compile(stage.trace(function, V))(V), inner(V), rtol=1e-6)
