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
save(with(datasets::Puromycin, data.frame(concentration = conc, state = state, rate = rate)), "puromycin.csv")
months <- seq(as.Date("1959-01-15"), by = "month", length.out = length(datasets::co2))
save(data.frame(date = months, co2_ppm = round(as.numeric(datasets::co2), 2)), "co2.csv")
save(with(MASS::Cars93, data.frame(type = tolower(Type), origin = Origin, horsepower = Horsepower, weight_lb = Weight,
                                   length_in = Length, city_mpg = MPG.city, price_k = Price)), "car_prices.csv")
# The counts are those in the example of MASS::dose.p.
dead <- c(1, 4, 9, 13, 18, 20, 0, 2, 6, 10, 12, 16)
save(data.frame(sex = rep(c("male", "female"), each = 6), dose = 2^(0:5), moths = 20, died = dead / 20), "budworm.csv")

# A simulated central composite design. The true best setting is 36 minutes and 84 degrees, where the yield is 80.
set.seed(1)
a <- c(-1, 1, -1, 1, -1.4, 1.4, 0, 0, rep(0, 5))
b <- c(-1, -1, 1, 1, 0, 0, -1.4, 1.4, rep(0, 5))
yield <- 80 - 3 * (a - 0.6)^2 - 2 * (b - 0.4)^2 + 1.5 * (a - 0.6) * (b - 0.4) + rnorm(13, sd = 0.4)
save(data.frame(time_min = 30 + 10 * a, temp_c = 80 + 10 * b, yield = round(yield, 1)), "reaction.csv")
save(data.frame(sample = c("A", "B", "C", "D", "E"), density = c(0.31, 0.84, 1.45, 1.75, 2.6)), "samples.csv")
