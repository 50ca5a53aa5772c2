"""Where each public data set comes from, and where the benchmarks look for it."""

from pathlib import Path
from typing import NamedTuple


class Dataset(NamedTuple):
    """How to get one data set. None is shipped: several are for research use only."""

    file: str  # inside the set's folder; a pattern when the set is several files
    repository: str  # on GitHub
    source: str  # inside the repository
    preparation: str
    credit: str


DATASETS = {
    "bsd68": Dataset(
        "*.png",
        "cszn/DnCNN",
        "testsets/BSD68",
        "Copy the 68 grey images.",
        "Martin, Fowlkes, Tal & Malik 2001; chosen by Roth & Black 2005",
    ),
    "bsd_train40": Dataset(
        "*.png",
        "BIDS/BSDS500",
        "BSDS500/data/images/train",
        "Take every fifth image in order of id, turn it grey with Pillow and save it as PNG.",
        "Martin, Fowlkes, Tal & Malik 2001",
    ),
    "middlebury": Dataset(
        "*_color.png",
        "akashbapat/domain_transform_solver",
        "tests/testdata/depth_superres",
        "For art, books and moebius, save the colour image, the true disparity and the noisy "
        "disparity at 1/8 size as SCENE_color.png, SCENE_disparity.png and SCENE_noisy_x8.png.",
        "Scharstein, Szeliski & Hirschmüller; Park et al. 2011; Ferstl et al. 2013",
    ),
    "california_housing": Dataset(
        "housing.csv.gz",
        "ageron/handson-ml2",
        "datasets/housing/housing.csv",
        "Compress it with gzip.",
        "Pace & Barry 1997",
    ),
    "king_county": Dataset(
        "king_county.csv.gz",
        "cran/moderndive",
        "data/house_prices.rda",
        "Export the data frame as CSV.",
        "Kaggle user harlfoxem",
    ),
    "ames": Dataset(
        "ames.csv.gz",
        "cran/AmesHousing",
        "data/ames_raw.rda and data/ames_geo.rda",
        "Join the coordinates to the raw table on PID, keeping every sale, and export as CSV.",
        "De Cock 2011; Max Kuhn",
    ),
    "meuse": Dataset(
        "meuse.csv.gz",
        "cran/sp",
        "data/meuse.rda",
        "Export the data frame as CSV.",
        "Rikken & van Rijn 1993; Pebesma",
    ),
    "aod_maiac_latam": Dataset(
        "aod_maiac_latam.csv.gz",
        "joseurquiza88/MAIAC-Processing_V01",
        "02_Datasets",
        "Join each overpass to the mean of the AERONET level-2 values within 30 minutes. Columns: "
        "site, time_utc, satellite, aeronet_aod550, and maiac_aod470_W, maiac_aod550_W and "
        "maiac_unc_W for W = 1km, 3km, 5km, 15km, 25km.",
        "Urquiza, Diez, Tames & Puliafito 2025; NASA; AERONET site investigators",
    ),
    "aod_modis_beijing": Dataset(
        "aod_modis_beijing.csv.gz",
        "Jia523/PRISM-DNN",
        "data/train",
        "Gather the rows in one CSV file, without exact duplicates.",
        "the PRISM-DNN authors; NASA; AERONET",
    ),
    "ldaps_seoul": Dataset(
        "Bias_correction_ucl.csv.gz",
        "speegled/fosdata",
        "data-raw/seoul",
        "Compress the CSV file with gzip.",
        "Cho, Yoo, Im & Cha 2020; UCI repository",
    ),
    "heaton_lst": Dataset(
        "heaton_lst.npz",
        "finnlindgren/heatoncomparison",
        "Data/AllSatelliteTemps.RData",
        "Save the columns Lon, Lat, MaskTemp and TrueTemp with numpy.savez.",
        "Heaton et al. 2019; NASA",
    ),
    "sic97": Dataset(
        "sic97.csv.gz",
        "cran/gstat",
        "data/sic97.rda",
        "Save the table as a CSV file and compress it with gzip, with x, y, rainfall, and test "
        "= 0 for the 100 given gauges.",
        "Spatial Interpolation Comparison 1997; Dubois",
    ),
    "sic2004": Dataset(
        "sic2004.csv.gz",
        "cran/gstat",
        "data/sic2004.rda",
        "Save the table as a CSV file and compress it with gzip, with x, y, dayx, and test = 0 "
        "for the 200 given stations.",
        "Spatial Interpolation Comparison 2004; Dubois",
    ),
    "fulmar": Dataset(
        "fulmar.csv.gz",
        "cran/gstat",
        "data/fulmar.rda",
        "Save the table as a CSV file and compress it with gzip.",
        "Pebesma, Duin & Burrough 2005",
    ),
    "eberg": Dataset(
        "eberg.csv.gz",
        "cran/plotKML",
        "data/eberg.rda and eberg_grid25.rda",
        "Save the samples (sand, x, y and the grid's four covariates) as eberg.csv.gz, and the "
        "grid as eberg_grid25.csv.gz.",
        "Gehrt, Conrad & Hengl",
    ),
    "eberg_soil": Dataset(
        "eberg_soil.csv.gz",
        "cran/plotKML",
        "data/eberg.rda and eberg_grid.rda",
        "Save the table as a CSV file and compress it with gzip, with the soil type, x, y and "
        "the grid's covariates.",
        "Gehrt, Conrad & Hengl",
    ),
    "croatia_temp_2008": Dataset(
        "croatia_temp_2008.csv.gz",
        "cran/plotKML",
        "data/HRtemp08.rda",
        "Save the table as a CSV file and compress it with gzip.",
        "Hengl and others, 2012",
    ),
    "colorado": Dataset(
        "colorado_spring.csv.gz",
        "cran/fields",
        "data/COmonthlyMet.rda",
        "Export each station's position, elevation and mean spring temperatures as CSV, with the "
        "columns lon, lat, elev, tmax and tmin.",
        "Nychka and others, the R package fields",
    ),
    "ozone_midwest_1987": Dataset(
        "ozone_midwest_1987.csv.gz",
        "cran/fields",
        "data/ozone2.rda",
        "Export a row for each reading as CSV, with the columns station, lon, lat, date and ozone.",
        "Nychka and others, the R package fields",
    ),
    "landsat7_olinda": Dataset(
        "landsat7_olinda.csv.gz",
        "cran/stars",
        "inst/tif/L7_ETMs.tif",
        "Save a row for each pixel, with row, col and the bands, as a gzipped CSV file.",
        "USGS; Pebesma",
    ),
    "deliveries": Dataset(
        "deliveries.csv.gz",
        "cran/modeldata",
        "data/deliveries.rda",
        "Save the table as a CSV file and compress it with gzip.",
        "Max Kuhn",
    ),
    "indian_pines": Dataset(
        "indian_pines.npz",
        "tensorly/tensorly",
        "tensorly/datasets/data",
        "Save the scene as cube and its classes as labels, with numpy.savez.",
        "Baumgardner, Biehl & Landgrebe 2015",
    ),
    "forested": Dataset(
        "forested.csv.gz",
        "simonpcouch/forested",
        "data/forested_wa.rda",
        "Save the table as a CSV file and compress it with gzip.",
        "US Forest Service; Simon Couch",
    ),
    "msrc21": Dataset(
        "msrc21_120x80.npz",
        "TonyZZX/MultiGraph_MultiLabel_Learning",
        "MSRC_v2",
        "Reduce the images and labels to 120×80, with 21 for void, and save 273, 81 and 237 of "
        "them as train_x, train_y, val_x, val_y, test_x and test_y with numpy.savez.",
        "Shotton, Winn, Rother & Criminisi 2006; labels cleaned by Malisiewicz & Efros 2007",
    ),
}


def dataset_path(data: Path, name: str) -> Path:
    """Return a data set's file, or its folder if it has several; else exit with directions."""
    dataset = DATASETS[name]
    folder = data / name
    if not any(folder.glob(dataset.file)):
        raise SystemExit(
            f"The data set {name} ({dataset.credit}) is missing: "
            f"nothing matches {folder / dataset.file}\n"
            f"Download {dataset.source} from https://github.com/{dataset.repository}\n"
            f"{dataset.preparation}"
        )
    return folder if "*" in dataset.file else folder / dataset.file
