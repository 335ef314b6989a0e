"""What the Inspect page shows, as plain functions from a `History` to a small value.

An upload is a stranger's file, so for it these functions run in a worker process. Nothing here may
import LangChain or load the tokenizer: a worker starts for each click, and has little memory.
"""
