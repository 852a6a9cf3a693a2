cdef struct History:    # the values of each series in turn
    double* values
    Py_ssize_t* starts  # of each series, and then the end of the last
    double* errors      # each series' MAE and RMSE
    Py_ssize_t series, season
