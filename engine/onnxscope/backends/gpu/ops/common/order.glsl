// A total order on numbers of any type, as in numpy's sort: NaN equals itself, and is above everything else.

#define IS_NAN(v) is_nan(float(v))
#define SAME(v, w) (IS_NAN(v) || IS_NAN(w) ? IS_NAN(v) && IS_NAN(w) : (v) == (w))
#define BELOW(v, w) (!IS_NAN(v) && (IS_NAN(w) || (v) < (w)))
