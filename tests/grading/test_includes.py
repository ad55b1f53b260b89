import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fusedlab import KernelError, workbook
from fusedlab.runtime import compiler, headers
from fusedlab.workbook.grading import includes

FORMS = {
    "absolute": '#include "PATH"',
    "angled": "#include <PATH>",
    "macro": '#define FILE "PATH"\n#include FILE',
    "digraph": '%:include "PATH"',
    "spliced": '#inc\\\nlude "PATH"',
    "spliced with CRLF": '#inc\\\r\nlude "PATH"',
    "spliced digraph": '%\\\n:include "PATH"',
    "comment inside": '#/* */include/* */"PATH"',
    "comment over two lines": '#/*\n*/include "PATH"',
    "after a comment": '/* */ #include "PATH"',
    "after a string that looks like a comment": 'const char* s = "/*";\n#include "PATH"\n// */',
    "after a raw string": 'const char* s = R"(" /*)";\n#include "PATH"\n// */',
    "include_next": '#include_next "PATH"',
    "form feed": '#\finclude "PATH"',
}


@pytest.fixture(scope="module")
def private_header(tmp_path_factory):
    path = tmp_path_factory.mktemp("teacher") / "private.h"
    path.write_text("#error the private file was read\n")
    return path.as_posix()


def is_read(source):
    try:
        compiler.build(source + "\n", [], "compute_80")
    except KernelError as error:
        return "the private file was read" in str(error)
    return False


def is_kept_out(source):
    try:
        return not is_read(includes.confined(source))
    except includes.Refused:
        return True


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_each_form_that_reads_a_file_is_kept_out(form, private_header):
    source = form.replace("PATH", private_header)
    assert is_read(source)
    assert is_kept_out(source)


@settings(max_examples=40)
@given(st.lists(st.tuples(st.integers(0, 9), st.sampled_from(["\\\n", "\\ \n", "/**/", "/*\n*/", *" \t\r\0\v\xa0\\"]))))
def test_no_filler_hides_an_include(private_header, fillers):
    directive = "#include "
    for position, filler in fillers:
        directive = directive[:position] + filler + directive[position:]
    assert is_kept_out(f'{directive}"{private_header}"')


@pytest.mark.parametrize(
    "line",
    [
        '#include "conv1d/naive.cu"',
        '#include "common/../conv1d/naive.cu"',
        '#include "common/moments.cuh"',
        "#include <mma.h> <other.h>",
        '??=include "x"',
        '#line 1 "x"',
        '# 1 "x"',
        '#embed "x"',
        '#if __has_include("x")',
        '#\\u0069nclude "x"',
    ],
)
def test_a_refusal_names_the_line(line):
    with pytest.raises(includes.Refused, match="line 3 "):
        includes.confined(f"/*\n*/\n{line}\n")


def test_honest_code_keeps_its_meaning_and_its_line_numbers():
    source = """#include <math.h>  // for fmaxf
        // #include <iostream>
        #include "common/own.cuh"
        #define TWICE(x) /* in two
          lines */ (2 * \\
          (x))
        bool include = '"' != 1'000;  /* "
        */
        const char* text = "// kept";
    """
    lines = [" ".join(line.split()) for line in includes.confined(source, {"common/own.cuh"}).splitlines()]
    assert lines == [
        "#include <math.h>",
        "",
        '#include "common/own.cuh"',
        "#define TWICE(x) (2 * (x))",
        "",
        "",
        """bool include = '"' != 1'000;""",
        "",
        'const char* text = "// kept";',
    ]


@pytest.mark.parametrize("exercise", workbook.exercises(), ids=lambda exercise: exercise.name)
def test_a_solution_is_let_through_and_no_allowed_header_holds_it(exercise):
    includes.confined(exercise.solution, also_allowed=includes.literal_includes(exercise.skeleton))
    assert exercise.file not in headers.included_by(exercise.skeleton)
