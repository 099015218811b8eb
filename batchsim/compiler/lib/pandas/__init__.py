"""Stand-ins for pandas' frames, series and dates. Rules can read them, but not change them.

A column is an array of numbers, with a *kind* that says what they mean: see `columns`. An *axis*
holds the labels of rows or columns: see `axes`.
"""
