# A real browser, for the pages that netgraft writes. browser.txt lists what pip adds.
name: netgraft-browser
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pip
  - firefox
  - geckodriver
  - gtk3
  - alsa-lib
  - fonts-conda-forge
