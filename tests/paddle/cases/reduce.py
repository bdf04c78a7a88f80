import numpy as np
import paddle
import paddle.nn.functional as F

from harness.cases import Fixed, bools, fed, floats, ints
from harness.paddle_cases import api, old


def over_axes(*functions):
    return lambda x: [y for f in functions for y in (f(x), f(x, 1), f(x, [0, -1], keepdim=True))]


def positions(x):
    options = [{}, {"axis": 1}, {"axis": -1, "keepdim": True, "dtype": "int32"}, {"keepdim": True}]
    return [f(x, **chosen) for f in (paddle.argmax, paddle.argmin) for chosen in options]


LARGE = [[1, 2**31 + 5, 3, 4], [-1, -(2**31) - 7, 0, -(2**32) + 1]]
PLAIN = "sum/reduce_sum max/reduce_max min/reduce_min prod/reduce_prod"

CASES = [
    api(PLAIN, over_axes(paddle.sum, paddle.max, paddle.min, paddle.prod), floats(2, 3, 4)),
    api(PLAIN, over_axes(paddle.sum, paddle.max, paddle.min, paddle.prod), ints(2, 2, 2, low=-3, high=3)),
    api(
        "mean/reduce_mean amax/reduce_amax amin/reduce_amin logsumexp",
        over_axes(paddle.mean, paddle.amax, paddle.amin, paddle.logsumexp),
        floats(2, 3, 4),
    ),
    api("all/reduce_all any/reduce_any sum/reduce_sum", over_axes(paddle.all, paddle.any, paddle.sum), bools(2, 3, 2)),
    api("sum/reduce_sum", lambda x: [x.sum(), x.mean(), x.max(0), x.argmax()], floats()),
    api("sum/reduce_sum", paddle.sum, floats(2, 3), 1, "float64"),
    api("sum/reduce_sum", lambda x: x.sum(paddle.full([1], 1, "int64")), floats(2, 3)),
    api("mean/reduce_mean", over_axes(paddle.var, paddle.std), floats(2, 3, 4)),
    old("reduce_sum", X=floats(2, 3)),
    old("reduce_mean", X=floats(2, 3), dim=[1], reduce_all=True, keep_dim=True),
    old("mean", X=floats(2, 3)),
    api("mean_all/", lambda x: paddle._C_ops.mean_all(x), floats(2, 3)),
    api("argmax/arg_max argmin/arg_min", positions, floats(2, 3, 4)),
    api("argmax/arg_max argmin/arg_min", positions, ints(2, 3, 4, low=0, high=1, dtype=np.int64)),
    old("arg_max", X=floats(2, 3), axis=1),
    api(
        "topk/top_k_v2", lambda x: [paddle.topk(x, 2), paddle.topk(x, 1, 0), paddle.topk(x, 3, 1, False)], floats(2, 5)
    ),
    api("topk/top_k_v2", paddle.topk, floats(2, 5), fed([3], np.int32)),
    api("topk/top_k_v2", paddle.topk, floats(), 1),
    old("top_k", "Out Indices", X=floats(2, 5), k=2),
    api("argsort", lambda x: [x.argsort(), x.sort(0), x.argsort(1, descending=True)], floats(3, 5)),
    api("kthvalue", lambda x: [paddle.kthvalue(x, 2), paddle.kthvalue(x, 3, 0, True)], floats(3, 5)),
    api("cumsum", lambda x, n: [x.cumsum(), x.cumsum(0), n.cumsum(-1)], floats(3, 4), ints(2, 3, dtype=np.int64)),
    old("cumsum", X=floats(3, 4), exclusive=True, reverse=True),
    api("cumprod", lambda x: [paddle.cumprod(x, 0), paddle.cumprod(x, -1)], fed([[2.0, -1, 0, 3], [0.5, 4, -2, 1]])),
    api("cumprod", paddle.cumprod, floats(2, 7, 3), 1),
    api("cumprod/", lambda x: [paddle._C_ops.cumprod(x, 1, True, back) for back in (False, True)], floats(2, 5)),
    api("max/reduce_max min/reduce_min", lambda x: [x.max(1), x.min(1), x.max()], fed(LARGE, np.int64)),
    api(
        "p_norm",
        lambda x: [paddle.norm(x, p, 1, keepdim=p == 1) for p in (0, 1, 2, 3, 0.5, np.inf, -np.inf)] + [paddle.norm(x)],
        floats(2, 3, 4),
    ),
    api("p_norm", lambda x, y: [F.normalize(x), F.cosine_similarity(x, y)], floats(2, 3), floats(2, 3)),
    api("frobenius_norm", paddle.norm, floats(2, 3, 4), "fro", [1, 2]),
    api("dist", lambda x, y: [paddle.dist(x, y, p) for p in (0, 1, 2, 3, np.inf)], floats(2, 3), floats(3)),
    api("norm/", lambda x: paddle._C_ops.norm(x, 1, 0.1, False)[0], floats(2, 3, 4)),
    old("norm", "Out Norm", X=floats(2, 3, 4), axis=-1),
    old("cos_sim", X=floats(3, 4), Y=floats(Fixed(1), 4)).defined_as(
        lambda x, y: (x @ y.T) / np.linalg.norm(x, axis=1, keepdims=True) / np.linalg.norm(y)
    ),
    api(
        "searchsorted",
        lambda edges, x: [paddle.searchsorted(edges, x), paddle.searchsorted(edges, x, True, True)],
        fed([[1.0, 3, 3, 7], [2, 4, 6, 8]]),
        fed([[3.0, 0, 9], [6, 5, 2]]),
    ),
    api("searchsorted", paddle.bucketize, floats(2, 3), fed([-1.0, 0, 1])),
]
