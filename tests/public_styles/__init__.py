"""Thirty models in the styles of public scripts, written without regard to what can be exported.

Their untidiness is the point: do not rewrite one so that it exports. `benchmarks/own_code.py`
exports and judges them.
"""

from public_styles import python_models, serving, texts, transformers, wrappers

CASES = {
    maker.__name__: maker
    for module in (transformers, serving, wrappers, python_models, texts)
    for maker in module.MAKERS
}
