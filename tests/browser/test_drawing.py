"""The pages of `inspect --report` and `compare --report`, in Firefox."""

import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys

from harness.onnx_text import saved, with_weights
from harness.program import ROOT, netgraft

CATCH_ERRORS = '<script>errors = []; addEventListener("error", (event) => errors.push(event.message))</script>'
BOXES = "return [...document.querySelectorAll('.node')].map((x) => x.getBoundingClientRect().toJSON())"


@pytest.fixture(scope="module")
def browser():
    prefix = Path(sys.prefix)
    options = webdriver.FirefoxOptions()
    options.add_argument("--headless")
    options.binary_location = str(prefix / "bin/FirefoxApp/firefox")
    options.set_preference("network.captive-portal-service.enabled", False)
    variables = {"LD_LIBRARY_PATH": str(prefix / "lib"), "HOME": str(prefix / "var"), "PATH": "/usr/bin:/bin"}
    (prefix / "var").mkdir(exist_ok=True)
    with webdriver.Firefox(options, webdriver.FirefoxService(str(prefix / "bin/geckodriver"), env=variables)) as driver:
        driver.set_window_size(1200, 900)
        yield driver


@pytest.fixture
def show(browser, tmp_path):
    def opened(*command, status=0):
        page = tmp_path / "page.html"
        netgraft(*command, "--report", page, status=status)
        page.write_text(page.read_text().replace("<style>", CATCH_ERRORS + "<style>", 1))
        browser.get(page.as_uri())
        return browser

    yield opened
    assert browser.execute_script("return errors") == []


def texts(page, selector):
    return [x.get_property("textContent") for x in page.find_elements(By.CSS_SELECTOR, selector)]


def find(page, words):
    field = page.find_element(By.TAG_NAME, "input")
    field.clear()
    field.send_keys(words + Keys.ENTER)
    return page.find_element(By.ID, "details").text


def assert_no_boxes_overlap(page):
    boxes = np.array([[x["left"], x["top"], x["right"], x["bottom"]] for x in page.execute_script(BOXES)])
    overlaps = (boxes[:, None, :2] < boxes[None, :, 2:]).all(-1)
    assert (overlaps & overlaps.T).sum() == len(boxes)


def residual_blocks(folder, count, name="model.onnx", odd_block=None):
    blocks = [
        f"[conv{i}] c{i} = Conv<pads = [1,1,1,1]>(x{i}, w{i}) s{i} = Add(c{i}, x{i}) "
        f"x{i + 1} = {'Abs' if i == odd_block else 'Relu'}(s{i})"
        for i in range(count)
    ]
    text = f"g (float[N,4,8,8] x0) => (float[N,4,1,1] y) {{ {' '.join(blocks)} y = GlobalMaxPool(x{count}) }}"
    return saved(with_weights(text, **{f"w{i}": (4, 4, 3, 3) for i in range(count)}), folder, name)


def test_blocks_are_folded_and_open_on_a_click(show, tmp_path):
    page = show("inspect", residual_blocks(tmp_path, 30))
    assert texts(page, ".node text:first-of-type") == ["x0", "30 × block of 3 nodes", "GlobalMaxPool", "y"]  # noqa: RUF001
    assert "Conv 100%" in page.find_element(By.ID, "overview").text
    page.find_element(By.CSS_SELECTOR, ".group text").click()
    assert len(texts(page, ".group")) == 29 and len(texts(page, ".frame")) == 2
    assert_no_boxes_overlap(page)
    page.find_element(By.CSS_SELECTOR, ".product text").click()
    details = page.find_element(By.ID, "details").text
    for fact in ("conv0", "pads = [1, 1, 1, 1]", "float32[N,4,8,8]", "144 parameters, 3.3%", "9.22K multiply-adds"):
        assert fact in details
    page.find_element(By.CSS_SELECTOR, ".fold").click()
    assert len(texts(page, ".node")) == 4


def test_a_name_is_found_and_copied_for_a_cut(show, tmp_path):
    page = show("inspect", ROOT / "examples/digits")
    assert "tf.Conv2D" in find(page, "Conv2D")
    page.find_elements(By.CSS_SELECTOR, ".copy")[-1].click()
    field = page.find_element(By.TAG_NAME, "input")
    field.clear()
    field.send_keys(Keys.CONTROL + "v")
    netgraft("convert", ROOT / "examples/digits", "-o", tmp_path / "cut.onnx", "--outputs", field.get_property("value"))
    assert "Conv" in [node.op_type for node in onnx.load(tmp_path / "cut.onnx").graph.node]


def test_a_target_marks_nodes(show, tmp_path):
    text = "g (float[3,3] x, int64[2] i) => (float y, float[2,3] z) { [det] y = Det(x) [rows] z = Gather(x, i) }"
    page = show("inspect", saved(text, tmp_path), "--target", "tensorrt", "--trt-version", "10.3")
    assert texts(page, ".node.refused title") == ["det"]
    page = show("inspect", tmp_path / "model.onnx", "--target", "tflite", "--outputs", "z")
    assert texts(page, ".node.slow title") == ["rows"]


def test_what_is_not_drawn_is_found(show, tmp_path):
    text = """g (bool c, float[2] x) => (float[2] y) <float[2] w = {1, 4}> { root = Sqrt(w) [scale] s = Mul(x, root)
        [choice] y = If(c) <then_branch = a () => (float[2] p) { p = Elu(s) },
                            else_branch = b () => (float[2] q) { q = Neg(s) }> }"""
    page = show("inspect", saved(text, tmp_path))
    assert "choice" in find(page, "Elu") and "scale" in find(page, "Sqrt")


def test_a_page_never_takes_the_name_of_a_model(tmp_path):
    models = [residual_blocks(tmp_path, 1, name) for name in ("a.onnx", "b.onnx")]
    assert ".html" in netgraft("inspect", "--report", *models, status=2).stderr
    assert models[0].read_bytes() == models[1].read_bytes()


def test_names_stay_text(show, tmp_path):
    name = "</script><img src=x onerror=errors.push(1)><!--<script>'\"&amp;"
    model = onnx.load(residual_blocks(tmp_path, 1))
    model.graph.node[0].name = model.graph.node[0].output[0] = model.graph.node[1].input[0] = name
    page = show("inspect", saved(model, tmp_path, "<b>.onnx"))
    assert find(page, "onerror").count(name) == 2 and page.title.endswith("<b>.onnx")
    assert not page.find_elements(By.CSS_SELECTOR, "img, b")


def test_ten_thousand_nodes_without_repeats_stay_few_boxes(show, tmp_path):
    random, nodes = np.random.default_rng(0), []
    for i in range(10_000):
        op = random.choice(["Add", "Mul", "Sub", "Max", "Min", "Relu", "Tanh", "Neg"])
        operands = [f"t{i}", f"t{max(i - random.integers(1, 9), 0)}"][: 1 if op in ("Relu", "Tanh", "Neg") else 2]
        nodes.append(helper.make_node(op, operands, [f"t{i + 1}"]))
    ends = [[helper.make_tensor_value_info(name, 1, [4])] for name in ("t0", "t10000")]
    page = show("inspect", saved(helper.make_model(helper.make_graph(nodes, "g", *ends)), tmp_path))
    assert len(texts(page, ".node")) < 40
    assert "t5432" in find(page, "t5432") and len(texts(page, ".node")) < 150
    assert_no_boxes_overlap(page)


def test_a_comparison_draws_the_first_node_that_differs(show, tmp_path):
    models = residual_blocks(tmp_path, 20), residual_blocks(tmp_path, 20, "other.onnx", odd_block=9)
    page = show("compare", *models, status=1)
    assert texts(page, ".node.differs text:first-of-type") == ["Relu"]
    assert "x10" in page.find_element(By.ID, "details").text
    # It shows an excerpt, whose shares and blocks would not be the model's.
    assert "144 parameters\n" in find(page, "conv9") and not texts(page, ".group")
