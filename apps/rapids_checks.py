"""cuDF against pandas, and cuML against scikit-learn."""

from __future__ import annotations

import sys
import tempfile
from collections.abc import Callable
from typing import Any

import cudf
import numpy as np
import pandas as pd
from verdicts import run_checks

RANDOM = np.random.default_rng(1)
SALES = pd.DataFrame(
    {
        "id": RANDOM.permutation(300),
        "shop": RANDOM.integers(7, size=300),
        "price": RANDOM.normal(size=300),
        "item": [f"item {number}" for number in RANDOM.integers(20, size=300)],
    }
)
SHOPS = pd.DataFrame({"shop": np.arange(6), "town": list("abcabc")})
X = (RANDOM.normal(size=(120, 4)) + 6 * np.eye(4)[np.arange(120) % 3]).astype(np.float32)
Y = X @ np.arange(4, dtype=np.float32) + RANDOM.normal(size=120).astype(np.float32)


def assert_same(got: Any, expected: Any) -> None:
    pd.testing.assert_frame_equal(got.reset_index(drop=True), expected.reset_index(drop=True), check_dtype=False)


def same_table(query: Callable[[Any, Any], Any]) -> Callable[[], None]:
    return lambda: assert_same(query(cudf.from_pandas(SALES), cudf.from_pandas(SHOPS)).to_pandas(), query(SALES, SHOPS))


def parquet() -> None:
    with tempfile.TemporaryDirectory() as folder:
        SALES.to_parquet(f"{folder}/theirs.parquet")
        assert_same(cudf.read_parquet(f"{folder}/theirs.parquet").to_pandas(), SALES)
        cudf.from_pandas(SALES).to_parquet(f"{folder}/ours.parquet")
        assert_same(pd.read_parquet(f"{folder}/ours.parquet"), SALES)


def same_model(module: str, results: Callable[[Any], Any]) -> Callable[[], None]:
    """cuML's modules have the names and classes of scikit-learn's."""

    def check() -> None:
        got, expected = (results(__import__(f"{top}.{module}", fromlist=["*"])) for top in ("cuml", "sklearn"))
        np.testing.assert_allclose(got, expected, rtol=1e-3, atol=1e-3)

    return check


CHECKS = {
    "cudf_parquet": parquet,
    "cudf_join": same_table(lambda sales, shops: sales.merge(shops, on="shop").sort_values("id")),
    "cudf_sort": same_table(lambda sales, _: sales.sort_values(["item", "price"], ascending=[True, False])),
    "cudf_groupby": same_table(lambda sales, _: sales.groupby("shop", as_index=False, sort=True)["price"].mean()),
    "cudf_filter": same_table(lambda sales, _: sales[sales.item.str.contains("1") & (sales.price * 2 > 0.5)]),
    "cuml_regression": same_model("linear_model", lambda models: models.LinearRegression().fit(X, Y).predict(X)),
    "cuml_pca": same_model("decomposition", lambda models: abs(models.PCA(n_components=2).fit_transform(X))),
    "cuml_kmeans": same_model(
        "cluster", lambda models: models.KMeans(n_clusters=3, init=X[:3], n_init=1).fit(X).cluster_centers_
    ),
    "cuml_neighbours": same_model(
        "neighbors", lambda models: models.NearestNeighbors(n_neighbors=3).fit(X).kneighbors(X[:10] + 0.5)[0]
    ),
}

if __name__ == "__main__":
    run_checks(CHECKS, sys.argv[1:])
