"""Stand-ins for NVIDIA's libraries, over which onnxruntime's real CUDA provider starts.

They compute nothing. They show where the provider places nodes, and how it reports what is absent.
"""

import re
import subprocess
from collections import defaultdict

_ALLOCATE = "(void **p, size_t n) { *p = aligned_alloc(256, n / 256 * 256 + 256); return 0; }"
_COPY = "(void *to, void *from, size_t n) { memmove(to, from, n); return 0; }"
_RUNTIME = {
    "cudaMalloc": _ALLOCATE,
    "cudaMallocHost": _ALLOCATE,
    "cudaMemcpy": _COPY,
    "cudaMemcpyAsync": _COPY,
    "cudaGetDeviceCount": "(int *n) { *n = 2; return 0; }",
    "cudaGetDevice": "(int *n) { *n = 0; return 0; }",
    "cudaMemGetInfo": "(size_t *a, size_t *b) { *a = *b = 1ul << 33; return 0; }",
    "cudaStreamCreateWithFlags": "(void **p) { *p = malloc(8); return 0; }",
    "cudaGetDeviceProperties": "(int *p) { memset(p, 0, 1000); p[90] = 9; return 0; }",
}
# Two cards, of which the second is a V100. As in the driver, CUDA_VISIBLE_DEVICES renumbers them.
_DRIVER = {
    "cuInit": "() { return 0; }",
    "cuDriverGetVersion": '(int *v) { *v = atoi(getenv("STUB_CUDA") ?: "13000"); return 0; }',
    "cuDeviceGet": """(int *d, int n) {
        return (*d = n + atoi(getenv("CUDA_VISIBLE_DEVICES") ?: "0")) > 1; }""",
    "cuDeviceGetName": '(char *s, int n, int d) { strcpy(s, d ? "V100" : "H100"); return 0; }',
    "cuDeviceGetUuid_v2": "(char *s, int d) { memset(s, d + 1, 16); return 0; }",
    "cuDeviceGetAttribute": "(int *v, int a, int d) { *v = a == 75 ? 9 - 2 * d : 0; return 0; }",
}


def build(provider, folder):
    """Write into `folder` each library that `provider` links to. cuDNN is not among them."""
    libraries = defaultdict(dict, {"libcuda.so.1": dict(_DRIVER), "libcurand.so.10": {}})
    for line in subprocess.check_output(["nm", "-D", "-u", provider], text=True).splitlines():
        name, _, library = line.split()[-1].partition("@")
        library = "libcuda.so.1" if re.match("cu[A-Z]", name) else library
        if library.startswith("libcu"):
            libraries[library].setdefault(name, _RUNTIME.get(name, "() { return 0; }"))
    for library, functions in libraries.items():
        source = [f"long {name}{body}" for name, body in functions.items()]
        (folder / "stub.c").write_text(
            "\n".join(["#include <stdlib.h>", "#include <string.h>", *source])
        )
        (folder / "versions").write_text(f"{library} {{ global: *; }};")
        linking = f"-Wl,-soname,{library},--version-script=versions"
        command = ["gcc", "-w", "-shared", "-fPIC", "stub.c", "-o", library, linking]
        subprocess.run(command, cwd=folder, check=True)
