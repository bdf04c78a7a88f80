import os

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
# Only oneDNN has CPU kernels for channels first, and it is on by default only on some processors.
os.environ["TF_ENABLE_ONEDNN_OPTS"] = "1"
