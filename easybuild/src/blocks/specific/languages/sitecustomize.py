"""Puts the packages under each prefix in $EBPYTHONPREFIXES in front of this Python's own.

Unlike PYTHONPATH, that has their .pth files read, and lets a virtual environment come first.
"""

import os
import site
import sys

_own = os.path.dirname(os.path.abspath(__file__))
_inner = os.path.join(*_own.split(os.sep)[-3:])
_known = list(sys.path)
for _prefix in filter(None, os.environ.get("EBPYTHONPREFIXES", "").split(os.pathsep)):
    if os.path.isdir(os.path.join(_prefix, _inner)):
        site.addsitedir(os.path.join(_prefix, _inner))
_at = _known.index(_own) if _own in _known else len(_known)
sys.path[:] = _known[:_at] + [p for p in sys.path if p not in _known] + _known[_at:]
