from libc.math cimport fabs


cdef inline bint solve_in_place(
    double* matrix, Py_ssize_t size, Py_ssize_t width, double smallest_pivot
) noexcept nogil:
    """Gauss-Jordan on the rows of [A | B], leaving A^-1 B in place of B. False if singular.

    The systems are tiny and solved millions of times, so a LAPACK call would dominate.
    """
    cdef Py_ssize_t step, row, column, pivot
    cdef double factor
    cdef double* top
    for step in range(size):
        pivot = step
        for row in range(step + 1, size):
            if fabs(matrix[row * width + step]) > fabs(matrix[pivot * width + step]):
                pivot = row
        if not fabs(matrix[pivot * width + step]) > smallest_pivot:
            return False
        top = matrix + step * width
        if pivot != step:
            for column in range(step, width):
                top[column], matrix[pivot * width + column] = (
                    matrix[pivot * width + column], top[column]
                )
        factor = 1.0 / top[step]
        for column in range(step + 1, width):
            top[column] *= factor
        for row in range(size):
            if row != step:
                factor = matrix[row * width + step]
                for column in range(step + 1, width):
                    matrix[row * width + column] -= factor * top[column]
    return True
