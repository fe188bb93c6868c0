"""SciPy with `SCIPY_ARRAY_API=1`, on tensors and on NumPy arrays."""

from functools import partial

import numpy as np

import lucid
from tests.array_api.clients import client_test
from tests.support.peers import peer

cluster = peer("scipy.cluster")
differentiate = peer("scipy.differentiate")
elementwise = peer("scipy.optimize.elementwise")
fft = peer("scipy.fft")
integrate = peer("scipy.integrate")
interpolate = peer("scipy.interpolate")
linalg = peer("scipy.linalg")
ndimage = peer("scipy.ndimage")
optimize = peer("scipy.optimize")
signal = peer("scipy.signal")
special = peer("scipy.special")
stats = peer("scipy.stats")
Rotation = peer("scipy.spatial.transform").Rotation


def each(module, names, *inputs, **options):
    """Return a table that calls several functions of a module with the same arguments."""

    def bound(function):
        return lambda d: function(*[getattr(d, name) for name in inputs], **options)

    return {name: bound(getattr(module, name)) for name in names.split()}


SPECIAL = {
    **each(special, "softmax log_softmax logsumexp", "X", axis=1),
    **each(special, "entr erf erfc expit gammaln i0 log_ndtr logit ndtr ndtri psi", "chances"),
    **each(special, "chdtrc gammainc rel_entr xlogy", "weights", "chance"),
    "signed logsumexp": lambda d: special.logsumexp(d.y, b=d.estimate, return_sign=True),
}

STATS = {
    **each(
        stats,
        "zscore describe iqr kstat kstatvar kurtosis lmoment median_abs_deviation sem skew tmax "
        "tmean tmin tsem tstd tvar variation",
        "X",
    ),
    **each(
        stats,
        "circmean circstd circvar differential_entropy entropy gmean gstd gzscore hmean",
        "chances",
    ),
    **each(stats, "jarque_bera kurtosistest normaltest sigmaclip skewtest", "y"),
    **each(stats, "chisquare mode power_divergence rankdata", "counts"),
    **each(stats, "combine_pvalues false_discovery_control", "chance"),
    **each(
        stats,
        "bartlett brunnermunzel fligner levene pearsonr ttest_ind ttest_rel zmap",
        "y",
        "estimate",
    ),
    **each(stats, "moment", "X", order=3),
    **each(stats, "trim_mean", "X", proportiontocut=0.1),
    **each(stats, "quantile", "X", p=0.3),
    **each(stats, "pmean", "chances", p=2),
    **each(stats, "ttest_1samp", "X", popmean=0.5),
    "zscore omitting NaN": lambda d: stats.zscore(d([1, np.nan, 3, 7]), nan_policy="omit"),
    "boxcox_llf": lambda d: stats.boxcox_llf(0.5, d.weights),
    "chatterjeexi": lambda d: stats.chatterjeexi(d.y, d.estimate).statistic,
    "spearmanrho": lambda d: stats.spearmanrho(d.y, d.estimate).statistic,
    "directional_stats": lambda d: stats.directional_stats(d.X).mean_direction,
    "bootstrap": lambda d: (
        stats.bootstrap((d.y,), stats.skew, n_resamples=50, rng=0).confidence_interval
    ),
    "permutation_test": lambda d: (
        stats.permutation_test(
            (d.y, d.estimate),
            lambda a, b, axis: stats.ttest_ind(a, b, axis=axis).statistic,
            n_resamples=50,
            rng=0,
        ).pvalue
    ),
}

NUMERICS = {
    **each(integrate, "trapezoid cumulative_trapezoid cumulative_simpson", "X"),
    **each(optimize, "rosen rosen_der rosen_hess", "chance"),
    **each(cluster.vq, "whiten", "X"),
    **each(ndimage, "laplace sobel", "X"),
    **each(linalg, "block_diag", "X", "chances"),
    "orthogonal_procrustes": lambda d: linalg.orthogonal_procrustes(d.X[:, :3], d.chances),
    "tanhsinh": lambda d: integrate.tanhsinh(lambda x: x * x, d([0.0, 1]), d([1.0, 3])).integral,
    "derivative": lambda d: differentiate.derivative(lambda x: x**3, d.weights).df,
    "find_root": lambda d: (
        elementwise.find_root(lambda x, c: x * x - c, (d(0.0), d(2.0)), args=(d.weights,)).x
    ),
    "bracket_root": lambda d: elementwise.bracket_root(lambda x: x - 9, d([0.0, 1])).bracket,
    "find_minimum": lambda d: (
        elementwise.find_minimum(
            lambda x, c: (x - c) ** 2, (d(-3.0), d(1.0), d(5.0)), args=(d.weights,)
        ).x
    ),
    "vq": lambda d: cluster.vq.vq(d.X, d.X[:3]),
    "gaussian_filter": lambda d: ndimage.gaussian_filter(d.X, 1),
    "Rotation": lambda d: Rotation.from_quat(d.X).apply(d.chances),
    "Rotation euler": lambda d: Rotation.from_rotvec(d.chances).inv().as_euler("xyz"),
    "Rotation mean": lambda d: (
        Rotation.from_matrix(Rotation.from_quat(d.X).as_matrix()).mean().as_matrix()
    ),
    "convolve": lambda d: signal.convolve(d.y, d.weights[:5], method="direct"),
    "lfilter": lambda d: signal.lfilter(d([0.5, 0.5]), d([1, -0.2]), d.y),
    "detrend": lambda d: signal.detrend(d.y),
}

# SciPy computes these in float64 whatever it is given, so they cannot run on Metal.
DOUBLE_PRECISION = {
    **each(
        stats,
        "ansari epps_singleton_2samp f_oneway kruskal mannwhitneyu mood wilcoxon",
        "y",
        "estimate",
    ),
    "cubature": lambda d: (
        integrate.cubature(lambda x: x * x, d([0.0]), d([2.0]), rtol=1e-4).estimate
    ),
    "linkage": lambda d: cluster.hierarchy.linkage(d.X),
    "make_interp_spline": lambda d: interpolate.make_interp_spline(d([0.0, 1, 2, 3, 4]), d.y[:5])(
        d.weights
    ),
    "CubicSpline": lambda d: interpolate.CubicSpline(d([0.0, 1, 2, 3, 4]), d.y[:5])(d.weights),
    "savgol_filter": lambda d: signal.savgol_filter(d.y, 7, 2),
}

SPECTRAL = {
    **each(fft, "fft ifft rfft irfft hfft ihfft fft2 fftn ifftn rfftn irfftn fftshift dct", "X"),
    **each(signal, "fftconvolve oaconvolve correlate", "y", "weights"),
    **each(signal, "hilbert envelope", "y"),
    **each(signal, "resample", "y", num=25),
}

scipy_test = partial(client_test, makes_default_arrays=True)

test_special = scipy_test(SPECIAL)
test_stats = scipy_test(STATS)
test_numerics = scipy_test(NUMERICS)
test_double_precision = scipy_test(DOUBLE_PRECISION, dtypes=("float64",))
test_spectral = scipy_test(SPECTRAL, dtypes=("float32",))  # float64 would need complex128
test_results_follow_the_data = client_test(
    {"softmax": SPECIAL["softmax"], "zscore": STATS["zscore"]}
)


def test_gradients_pass_through(device):
    x = lucid.randn(3, 5, requires_grad=True)
    (got,) = lucid.autograd.grad(special.softmax(stats.zscore(x), axis=1)[0, 0], x)
    standardised = (x - x.mean(0)) / x.std(0, correction=0)
    (want,) = lucid.autograd.grad(standardised.softmax(1)[0, 0], x)
    lucid.testing.assert_close(got, want)
