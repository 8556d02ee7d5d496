# Paths are relative to nbs/.
book:
  title: bayesfc
  subtitle: Fully Bayesian forecasts with evidence networks
  search: true
  page-navigation: true
  sidebar:
    collapse-level: 1
  chapters:
    - index.qmd
    - part: "Tutorial"
      chapters:
        - 0_tutorial/01_why.ipynb
        - 0_tutorial/02_first_forecast.ipynb
        - 0_tutorial/03_paper.ipynb
        - 0_tutorial/04_trust.ipynb
        - 0_tutorial/05_your_simulator.ipynb
        - 0_tutorial/06_design.ipynb
        - 0_tutorial/07_foregrounds.ipynb
        - 0_tutorial/08_real_data.ipynb
        - 0_tutorial/09_planets.ipynb
    - part: "How it works: models"
      chapters:
        - 1_models/01_priors.ipynb
        - 1_models/02_joint_priors.ipynb
        - 1_models/03_composition.ipynb
        - 1_models/04_noise.ipynb
        - 1_models/05_draws.ipynb
        - 1_models/06_simulation.ipynb
        - 1_models/07_repeats.ipynb
        - 1_models/08_chains.ipynb
        - 1_models/09_smoothing.ipynb
        - 1_models/10_multivariate.ipynb
        - 1_models/11_chain_files.ipynb
        - 1_models/12_levels.ipynb
        - 1_models/13_covariances.ipynb
        - 1_models/14_counts.ipynb
        - 1_models/15_joins.ipynb
        - 1_models/16_information.ipynb
        - 1_models/17_heavy_tails.ipynb
    - part: "Evidence from a likelihood"
      chapters:
        - 2_evidence/01_estimators.ipynb
        - 2_evidence/02_integration.ipynb
        - 2_evidence/03_nuisances.ipynb
        - 2_evidence/04_peaks.ipynb
        - 2_evidence/05_importance.ipynb
        - 2_evidence/06_templates.ipynb
        - 2_evidence/07_search.ipynb
        - 2_evidence/08_closed_forms.ipynb
        - 2_evidence/09_integrators.ipynb
        - 2_evidence/10_rehearsals.ipynb
        - 2_evidence/11_evidences.ipynb
        - 2_evidence/12_references.ipynb
        - 2_evidence/13_nested_sampling.ipynb
    - part: "Forecasts"
      chapters:
        - 3_forecasts/01_conditions.ipynb
        - 3_forecasts/02_tallies.ipynb
        - 3_forecasts/03_table.ipynb
        - 3_forecasts/04_plots.ipynb
        - 3_forecasts/05_corrections.ipynb
    - part: "Networks"
      chapters:
        - 4_networks/01_losses.ipynb
        - 4_networks/02_summaries.ipynb
        - 4_networks/03_projections.ipynb
        - 4_networks/04_nuisance_summaries.ipynb
        - 4_networks/05_mixtures.ipynb
        - 4_networks/06_gaussians.ipynb
        - 4_networks/07_channels.ipynb
        - 4_networks/08_densities.ipynb
        - 4_networks/09_classifiers.ipynb
        - 4_networks/10_support.ipynb
        - 4_networks/11_learners.ipynb
        - 4_networks/12_corrections.ipynb
        - 4_networks/13_network.ipynb
        - 4_networks/14_training.ipynb
        - 4_networks/15_new_kinds.ipynb
        - 4_networks/16_compression.ipynb
        - 4_networks/17_fusion.ipynb
        - 4_networks/18_edges.ipynb
        - 4_networks/19_marked_channels.ipynb
        - 4_networks/20_skies.ipynb
        - 4_networks/21_symmetries.ipynb
        - 4_networks/22_invariants.ipynb
        - 4_networks/23_fields.ipynb
        - 4_networks/24_bodies.ipynb
        - 4_networks/25_optimiser.ipynb
        - 4_networks/26_contrasts.ipynb
        - 4_networks/27_structured.ipynb
    - part: "Validation"
      chapters:
        - 5_validation/01_suite.ipynb
        - 5_validation/02_coverage.ipynb
        - 5_validation/03_comparisons.ipynb
        - 5_validation/05_sharpness.ipynb
        - 5_validation/06_learning_curves.ipynb
        - 5_validation/07_verdicts.ipynb
        - 5_validation/08_protocol.ipynb
    - part: "Design"
      chapters:
        - 6_design/01_sweeps.ipynb
        - 6_design/02_outcomes.ipynb
        - 6_design/03_baselines.ipynb
    - part: "21 cm"
      chapters:
        - 7_cm21/01_signal.ipynb
        - 7_cm21/02_foregrounds.ipynb
        - 7_cm21/03_experiment.ipynb
        - 7_cm21/04_beyond.ipynb
        - 7_cm21/05_edges.ipynb
    - part: "Runs and studies"
      chapters:
        - 8_studies/01_results.ipynb
        - 8_studies/02_runs.ipynb
        - 8_studies/03_one_call.ipynb
        - 8_studies/04_interface.ipynb
        - 8_studies/05_catalogue.ipynb
        - 8_studies/06_settings.ipynb
        - 8_studies/07_factories.ipynb
        - 8_studies/08_inputs.ipynb
        - 8_studies/09_folders.ipynb
        - 8_studies/10_records.ipynb
        - 8_studies/11_report.ipynb
        - 8_studies/12_cli.ipynb
        - 8_studies/13_loading.ipynb
        - 8_studies/14_tables.ipynb
        - 8_studies/15_formats.ipynb
        - 8_studies/16_files.ipynb
    - part: "Machinery"
      chapters:
        - 9_base/01_checks.ipynb
        - 9_base/02_seeds.ipynb
        - 9_base/03_storage.ipynb
        - 9_base/04_disk_arrays.ipynb
        - 9_base/05_parallel.ipynb
        - 9_base/06_downloads.ipynb
  appendices: [simulator.qmd, api.ipynb, study-files.qmd, formats.qmd, limits.qmd,
               reproduction.qmd, benchmarks.qmd, contributing.qmd, bibliography.qmd]

format:
  html:
    theme: cosmo
    css: book.css
    code-overflow: wrap
    html-math-method: mathml
    number-depth: 1
    toc: true
    toc-depth: 2
    grid:
      body-width: 960px
      sidebar-width: 240px
      margin-width: 180px
