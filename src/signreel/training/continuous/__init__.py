"""This package has VAC (Min et al., ICCV 2021), with the additions of Jang et al. (BMVC 2022), which reads glosses."""
