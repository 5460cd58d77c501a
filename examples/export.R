# Writes the example files from R's own data sets. Run from the project's root: Rscript examples/export.R
save <- function(data, name) write.csv(data, file.path("examples", name), row.names = FALSE, quote = FALSE, na = "")

run <- subset(datasets::DNase, Run == 1)
save(data.frame(concentration = run$conc, density = run$density), "dnase.csv")
save(data.frame(speed_mph = datasets::cars$speed, distance_ft = datasets::cars$dist), "cars.csv")
save(with(datasets::trees, data.frame(diameter_in = Girth, height_ft = Height, volume_ft3 = Volume)), "trees.csv")
save(with(lattice::ethanol, data.frame(compression = C, equivalence = E, nox = NOx)), "ethanol.csv")
save(with(MASS::mcycle, data.frame(time_ms = times, acceleration_g = accel)), "motorcycle.csv")
save(with(datasets::iris, data.frame(petal_length = Petal.Length, petal_width = Petal.Width, species = Species)), "iris.csv")
save(with(MASS::mammals, data.frame(body_kg = body, brain_g = brain)), "mammals.csv")
save(with(MASS::whiteside, data.frame(insulation = tolower(Insul), temperature = Temp, gas = Gas)), "whiteside.csv")
months <- seq(as.Date("1959-01-15"), by = "month", length.out = length(datasets::co2))
save(data.frame(date = months, co2_ppm = round(as.numeric(datasets::co2), 2)), "co2.csv")
